# Completes lsprofd in fish.

function __lsprofd_units
    command -q systemctl
    and systemctl list-units --type=service --plain --no-legend 2>/dev/null | string split -f 1 ' '
end

function __lsprofd_after_dashes
    set -l words (commandline -opc)
    set -l dashes (contains -i -- -- $words)
    set -e words[1..$dashes]
    complete -C (string join -- ' ' (string escape -- $words) (commandline -ct))
end

function __lsprofd_command
    complete -c lsprofd -n 'test (count (commandline -opc)) = 1' $argv
end

function __lsprofd_option
    complete -c lsprofd -n 'not contains -- -- (commandline -opc)' $argv
end

complete -c lsprofd -f
complete -c lsprofd -n 'contains -- -- (commandline -opc)' -a '(__lsprofd_after_dashes)'
complete -c lsprofd -n 'contains -- report (commandline -opc)[2]' -F
complete -c lsprofd -n 'contains -- push (commandline -opc)[2]' -F
# @COMMANDS@
# @OPTIONS@
