import { writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { EXIT_FAILURE } from "./base/errors.ts";
import { nearestName } from "./base/nearest-name.ts";
import { loadBundle } from "./cli/support/bundle.ts";
import { ALIASES, COMMANDS, isKubectlPlugin } from "./cli/support/catalog.ts";
import type { Run } from "./cli/support/command.ts";

/** The log flags that pilot-agent also takes before the command's name, with their value in the next argument. */
const GLOBAL_FLAG_WITH_VALUE = /^--(log_(output_level|target|caller|stacktrace_level)|vklog)$/;

/**
 * Hooks find the agent by its name, with `ss`, `pidof` or `pkill`. So the process takes the name that it was called by,
 * as a compiled program does. `process.title` would also overwrite the arguments, which `pkill -f` reads.
 */
function nameProcess(): void {
  try {
    writeFileSync("/proc/self/comm", basename(process.argv[1] ?? "holdfast", ".cjs"));
  } catch {
    // Without /proc, nothing can look for the name either.
  }
}

function usage(): string {
  const rows = Object.entries(COMMANDS).map(([name, summary]) => `  ${name.padEnd(16)}${summary}\n`);
  return `Usage: holdfast COMMAND [FLAGS]\n\n${rows.join("")}\nRun "holdfast COMMAND --help" for a command's flags.`;
}

function refuseUnknown(name: string): number {
  const nearest = nearestName(name, Object.keys(COMMANDS), 2);
  const hint = nearest ? `Did you mean "${nearest}"?` : `Run "holdfast --help" for the list.`;
  process.stderr.write(`Error: unknown command ${JSON.stringify(name)}. ${hint}\n`);
  return EXIT_FAILURE;
}

async function main(args: readonly string[]): Promise<number> {
  const position = args.findIndex((arg, index) => {
    return !arg.startsWith("-") && !GLOBAL_FLAG_WITH_VALUE.test(args[index - 1] ?? "");
  });
  const typed = args[position];
  if (typed === undefined) {
    if (args.includes("--version")) return main(["version"]);
    // Unlike a bare write, this does not throw when a reader such as `head` has left.
    console.log(usage());
    return 0;
  }
  const rest = args.toSpliced(position, 1);
  if (typed === "help") return main([...rest, "--help"]);
  const name = ALIASES.get(typed) ?? typed;
  if (!Object.hasOwn(COMMANDS, name)) return refuseUnknown(typed);
  const { run } = loadBundle(join(__dirname, "commands", `${name}.cjs`)) as { run: Run };
  return run(rest);
}

nameProcess();
void main([...(isKubectlPlugin() ? ["fleet"] : []), ...process.argv.slice(2)]).then((code) => {
  process.exitCode = code;
});
