# Fills a template with the commands and options of `lsprofd --help`, so that the manual page and
# the completions keep no lists of their own.
# Usage: lsprofd --help | awk -v language=roff|bash|zsh|fish -f from-help.awk - TEMPLATE
# A line of the template that ends in @COMMANDS@ or @OPTIONS@ is replaced.

# Puts a backslash before each of these characters. Awks disagree on backslashes in gsub().
function escaped(text, characters,    result, i, character) {
	for (i = 1; i <= length(text); i++) {
		character = substr(text, i, 1)
		result = result (index(characters, character) ? "\\" : "") character
	}
	return result
}

# Single quotes, in the one way that bash, zsh and fish all read.
function quoted(text) {
	gsub(/'/, "'\"'\"'", text)
	return "'" text "'"
}

# "a, b (remark) or c (default)" gives "a b c", and any other text nothing.
function choices_in(text) {
	gsub(/ \([^)]*\)/, "", text)
	sub(/^.*: /, "", text)
	if (text !~ /^[a-z]+(, [a-z]+)* or [a-z]+$/)
		return ""
	gsub(/,| or /, " ", text)
	gsub(/ +/, " ", text)
	return text
}

# What completes an option's value.
function kind_of(name, value, choices) {
	if (value == "")
		return "switch"
	if (choices != "")
		return "choice"
	if (value ~ /^(FILE|DIR|PID)/)
		return tolower(value ~ /^PID/ ? "pid" : value)
	return name ~ /(^|-)(user|unit)$/ ? substr(name, length(name) - 3) : "text"
}

function roff_option(letter, name, value, help) {
	return ".TP\n" (letter ? "\\fB\\-" letter "\\fR, " : "") "\\fB" escaped("--" name, "-") "\\fR" \
		(value ? " \\fI" value "\\fR" : "") "\n\\&" escaped(help, "-") "\n"
}

function bash_option(letter, name, kind, choices) {
	kind = quoted(kind (choices ? " " choices : ""))
	return "\t\t[--" name "]=" kind (letter ? " [-" letter "]=" kind : "") "\n"
}

function zsh_option(letter, name, value, help, kind, choices,    rest) {
	rest = "[" escaped(help, "[]") "]"
	if (value)
		rest = rest ":" escaped(value, ":") ":" (choices ? "(" choices ")" : ZSH[kind])
	return "\t" quoted("*--" name (value ? "=" : "") rest) \
		(letter ? " " quoted("*-" letter (value ? "+" : "") rest) : "") "\n"
}

function fish_option(letter, name, help, kind, choices) {
	return "__lsprofd_option" (letter ? " -s " letter : "") " -l " name " -d " quoted(help) \
		(choices ? " -x -a " quoted(choices) : FISH[kind]) "\n"
}

function option_add(line,    letter, name, value, choices, kind) {
	letter = substr(line, 3, 1) == "-" ? substr(line, 4, 1) : ""
	line = substr(line, 9)
	name = line
	sub(/ .*/, "", name)
	line = substr(line, length(name) + 2)
	if (match(line, /^[A-Z][^ a-z]* /))
		value = substr(line, 1, RLENGTH - 1)
	line = substr(line, length(value) + 1)
	sub(/^ +/, "", line)
	choices = value ? choices_in(line) : ""
	kind = kind_of(name, value, choices)

	if (language == "roff")
		options = options roff_option(letter, name, value, line)
	else if (language == "bash")
		options = options bash_option(letter, name, kind, choices)
	else if (language == "zsh")
		options = options zsh_option(letter, name, value, line, kind, choices)
	else
		options = options fish_option(letter, name, line, kind, choices)
}

function usage_add(line,    form, help, word) {
	sub(/^(Usage:)? +lsprofd /, "", line)
	form = help = word = line
	sub(/  .*/, "", form)
	sub(/^.*  /, "", help)
	sub(/ .*/, "", word)

	if (language == "roff")
		commands = commands ".TP\n\\fBlsprofd\\fR " escaped(form, "-") "\n" escaped(help, "-") "\n"
	else if (word !~ /^[a-z]+$/)
		return
	else if (language == "bash")
		commands = commands "\t\t" word "\n"
	else if (language == "zsh")
		commands = commands "\t" quoted(word ":" help) "\n"
	else
		commands = commands "__lsprofd_command -a " word " -d " quoted(help) "\n"
}

BEGIN {
	ZSH["file"] = "_files"
	ZSH["dir"] = "_files -/"
	ZSH["pid"] = "_sequence _pids"
	ZSH["user"] = "_users"
	ZSH["unit"] = "_lsprofd_units"
	ZSH["text"] = " "
	FISH["file"] = " -r -F"
	FISH["dir"] = " -x -a '(__fish_complete_directories)'"
	FISH["pid"] = " -x -a '(__fish_complete_pids)'"
	FISH["user"] = " -x -a '(__fish_complete_users)'"
	FISH["unit"] = " -x -a '(__lsprofd_units)'"
	FISH["text"] = " -x"
}

NR == FNR {
	if (/^(Usage:)? +lsprofd /)
		usage_add($0)
	else if (/^  (-.,|   ) --/)
		option_add($0)
	else if (language == "roff" && sub(/:$/, ""))
		options = options ".SS " $0 "\n"
	next
}

/@COMMANDS@$/ { printf "%s", commands; next }
/@OPTIONS@$/ { printf "%s", options; next }
{ print }

END {
	if (!options || !commands) {
		print "from-help.awk: lsprofd --help gave no options or no commands" >"/dev/stderr"
		exit 1
	}
}
