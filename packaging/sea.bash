# Bash completion for sea. Subcommands and options come from its own --help, so they are never out of date.
# shellcheck shell=bash

_sea() {
  local word=${COMP_WORDS[COMP_CWORD]} command=("${COMP_WORDS[0]}") help choices index
  COMPREPLY=()
  help=$("${command[@]}" --help 2> /dev/null)
  for ((index = 1; index < COMP_CWORD; index++)); do
    if [[ ${COMP_WORDS[index]} == -- ]]; then
      ((index + 1 == COMP_CWORD)) && mapfile -t COMPREPLY < <(compgen -c -- "$word")
      return 0
    fi
    if sed -n '/^Subcommands:/,/^$/s/^  \([a-z]*\) .*/\1/p' <<< "$help" | grep -qxF -- "${COMP_WORDS[index]}"; then
      command+=("${COMP_WORDS[index]}")
      help=$("${command[@]}" --help 2> /dev/null)
    fi
  done
  if [[ $word == -* ]]; then
    choices=$(sed -n '/^Options:/,/^$/p' <<< "$help" | grep -oE '^  (-[a-z],)?--[a-z-]+' | grep -oE -e '--[a-z-]+')
  else
    choices=$(sed -n '/^Subcommands:/,/^$/s/^  \([a-z][a-z]*\) .*/\1/p' <<< "$help")
  fi
  mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}

complete -o default -F _sea sea
