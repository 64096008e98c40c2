// Runs a command as `holdfast` does. On SIGUSR2 it saves the bytecode that the command has needed so far, and exits.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import v8 from "node:v8";
import { codeCachePath, loadBundle } from "../../src/cli/support/bundle.ts";
import type { Run } from "../../src/cli/support/command.ts";

// V8 accepts a cache only under the flags that it was made with, and a start loads it before it changes any.
v8.setFlagsFromString = () => undefined;

const [commandsDirectory = "", name = "", ...args] = process.argv.slice(2);
const path = join(commandsDirectory, `${name}.cjs`);
const bundle = loadBundle<{ run: Run }>(path);
process.on("SIGUSR2", () => {
  writeFileSync(codeCachePath(path), bundle.codeCache());
  process.exit(0);
});
void bundle.exports.run(args).then((code) => (process.exitCode = code));
