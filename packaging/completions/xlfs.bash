# bash completion for xlfs(1)

_xlfs() {
  local line=${COMP_LINE:0:COMP_POINT} words
  # Not COMP_WORDS, which is also split at = and :. Without -r, an escaped space stays in its word.
  # shellcheck disable=SC2162
  read -a words <<<"$line"
  [[ $line == *[^\\]' ' ]] && words+=('')
  mapfile -t COMPREPLY < <("$1" complete "${words[@]:1}" 2>/dev/null)
  # Only what follows the last of those characters is replaced.
  COMPREPLY=("${COMPREPLY[@]#"${words[-1]%"$2"}"}")
  [[ ${COMPREPLY[*]} != *= ]] || compopt -o nospace 2>/dev/null
  return 0
}

complete -o default -F _xlfs xlfs
