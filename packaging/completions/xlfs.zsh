#compdef xlfs

local -a matches
matches=(${(f)"$(xlfs complete "${(@Q)words[2,CURRENT]}" 2>/dev/null)"})
if (($#matches == 0)); then
  _files
  return
fi
compadd -Q -S '' -- ${(M)matches:#*=}
compadd -Q -- ${matches:#*=}
