function __xlfs_matches
    set -l typed (commandline -ct)
    xlfs complete (commandline -opc)[2..] "$typed" 2>/dev/null
end

complete -c xlfs -n 'count (__xlfs_matches) >/dev/null' -f -a '(__xlfs_matches)'
