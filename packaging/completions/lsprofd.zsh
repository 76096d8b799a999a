#compdef lsprofd

_lsprofd_units() {
	local -a units expl
	units=(${${(f)"$(systemctl list-units --type=service --plain --no-legend 2>/dev/null)"}%% *})
	_wanted units expl unit compadd -a units
}

local -a subcommands specs
subcommands=(
	# @COMMANDS@
)
specs=(
	# @OPTIONS@
)

local dashes=${words[(i)--]}
if ((dashes < CURRENT)); then
	shift dashes words
	((CURRENT -= dashes))
	_normal
elif ((CURRENT == 2)) && [[ $PREFIX != -* ]]; then
	_describe command subcommands
elif [[ $words[2] == (report|push) ]]; then
	_arguments -s $specs '1: : ' '*:profile:_files'
else
	_arguments -s $specs '1: : '
fi
