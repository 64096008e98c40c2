import { createRequire } from "node:module";
import { Argument, type Command } from "commander";
import { print } from "../inspect/terminal.ts";
import { ALIASES, COMMANDS } from "./support/catalog.ts";
import { newCommand, runner } from "./support/command.ts";
import { COMPLETION_SCRIPTS, type Completions } from "./support/completion-scripts.ts";

/** Asks the command's own bundle, so that completion cannot drift from what the parser takes. */
function completionsOf(name: string, summary: string): Completions {
  const bundle = createRequire(__filename)(`./${ALIASES.get(name) ?? name}.cjs`) as { command: () => Command };
  const top = bundle.command();
  const options = [top, ...top.commands].flatMap((each) => each.createHelp().visibleOptions(each));
  const choices = top.registeredArguments.flatMap((argument) => argument.argChoices ?? []);
  return {
    name,
    summary,
    words: [...top.commands.map((subcommand) => subcommand.name()), ...choices],
    flags: [...new Set(options.flatMap((option) => option.long ?? []))],
  };
}

function printScript(shell: keyof typeof COMPLETION_SCRIPTS): Promise<void> {
  const aliases = [...ALIASES].map(([alias, name]): [string, string] => [alias, COMMANDS[name]]);
  const commands = [...Object.entries(COMMANDS), ...aliases].map(([name, summary]) => completionsOf(name, summary));
  return print(`${COMPLETION_SCRIPTS[shell](commands)}\n`);
}

export function command(): Command {
  return newCommand("completion")
    .addArgument(new Argument("<shell>").choices(Object.keys(COMPLETION_SCRIPTS)))
    .addHelpText("after", "\nFor example, in ~/.bashrc:\n  source <(holdfast completion bash)")
    .action(printScript);
}

export const run = runner(command);
