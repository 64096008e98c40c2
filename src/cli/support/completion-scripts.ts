/** What may follow one command. */
export interface Completions {
  readonly name: string;
  readonly summary: string;
  /** Subcommands, and the choices of its arguments. */
  readonly words: readonly string[];
  /** With their dashes. */
  readonly flags: readonly string[];
}

function bash(commands: readonly Completions[]): string {
  const cases = commands.map(({ name, words, flags }) => `    ${name}) words="${[...words, ...flags].join(" ")}" ;;`);
  return [
    "_holdfast() {",
    "  local words",
    '  case "${COMP_WORDS[1]}" in',
    ...cases,
    "  esac",
    `  [ "$COMP_CWORD" -eq 1 ] && words="${commands.map(({ name }) => name).join(" ")}"`,
    '  COMPREPLY=($(compgen -W "$words" -- "${COMP_WORDS[COMP_CWORD]}"))',
    "}",
    "complete -o default -F _holdfast holdfast",
  ].join("\n");
}

function zsh(commands: readonly Completions[]): string {
  return `autoload -U +X bashcompinit && bashcompinit\n${bash(commands)}`;
}

function fish(commands: readonly Completions[]): string {
  const lines = commands.flatMap(({ name, summary, words, flags }) => {
    const after = `complete -c holdfast -n "__fish_seen_subcommand_from ${name}"`;
    return [
      `complete -c holdfast -n __fish_use_subcommand -f -a ${name} -d "${summary}"`,
      ...(words.length > 0 ? [`${after} -a "${words.join(" ")}"`] : []),
      ...flags.map((flag) => `${after} -l ${flag.slice(2)}`),
    ];
  });
  return lines.join("\n");
}

export const COMPLETION_SCRIPTS = { bash, zsh, fish };
