# shellcheck shell=bash
# Completes lsprofd in bash, with bash-completion.

_lsprofd_units() {
	systemctl list-units --type=service --plain --no-legend 2>/dev/null | cut -d ' ' -f 1
}

_lsprofd() {
	# shellcheck disable=SC2034 # bash-completion sets them all
	local cur prev words cword split kind i candidates=()
	local commands=(
		# @COMMANDS@
	)
	local -A options=(
		# @OPTIONS@
	)
	_init_completion -s || return

	for ((i = 1; i < COMP_CWORD; i++)); do
		if [[ ${COMP_WORDS[i]} == -- ]]; then
			_command_offset $((i + 1))
			return
		fi
	done

	kind=${options[${prev:-none}]-switch}
	case $kind in
	file) _filedir ;;
	dir) _filedir -d ;;
	user) mapfile -t candidates < <(compgen -u) ;;
	unit) mapfile -t candidates < <(_lsprofd_units) ;;
	choice*) read -ra candidates <<<"${kind#choice}" ;;
	pid)
		candidates=(/proc/[0-9]*)
		candidates=("${candidates[@]#/proc/}")
		;;
	switch)
		mapfile -t candidates < <(compgen -W "${!options[*]}" -- --)
		if [[ $cword == 1 && $cur != -* ]]; then
			candidates=("${commands[@]}")
		elif [[ ${words[1]} =~ ^(report|push)$ && $cur != -* ]]; then
			_filedir
			return
		fi
		;;
	esac
	for i in "${candidates[@]}"; do
		[[ $i != "$cur"* ]] || COMPREPLY+=("$i")
	done
}

complete -F _lsprofd lsprofd
