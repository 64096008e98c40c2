import type { Command } from "commander";
import { newCommand, runner } from "./support/command.ts";
import { directoryOption } from "./support/inspect-options.ts";
import { instruct } from "./support/revisions.ts";

export function command(): Command {
  return newCommand("unpin")
    .addOption(directoryOption())
    .action(({ dir }: { dir?: string }) => instruct(dir, "/unpin"));
}

export const run = runner(command);
