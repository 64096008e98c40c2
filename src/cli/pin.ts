import { type Command, InvalidArgumentError, Option } from "commander";
import { formatDuration, parseDurationMs } from "../base/duration.ts";
import { newCommand, runner } from "./support/command.ts";
import { directoryOption } from "./support/inspect-options.ts";
import { instruct, parseRevision } from "./support/revisions.ts";

const HOUR_MS = 3_600_000;
/** A pin is for an incident. One that is forgotten must still end. */
const LONGEST_PIN_MS = 7 * 24 * HOUR_MS;

function parsePinDuration(text: string): number {
  const durationMs = Math.round(parseDurationMs(text) ?? 0);
  if (durationMs > 0 && durationMs <= LONGEST_PIN_MS) return durationMs;
  throw new InvalidArgumentError(
    `Give a duration such as 30m or 2h, above 0 and at most ${formatDuration(LONGEST_PIN_MS)}.`,
  );
}

export function command(): Command {
  return newCommand("pin")
    .argument("[REVISION]", "an accepted revision (default: the newest)", parseRevision)
    .addOption(
      new Option("--for <duration>", "how long the pin lasts").argParser(parsePinDuration).default(HOUR_MS, "1h"),
    )
    .addOption(directoryOption())
    .action(async (revision: number | undefined, { dir, for: durationMs }: { dir?: string; for: number }) => {
      await instruct(dir, `/pin?durationMs=${durationMs}${revision === undefined ? "" : `&revision=${revision}`}`);
      process.stderr.write(
        "Warning: a pin freezes authorization policy too. No AuthorizationPolicy or PeerAuthentication newer than " +
          `that revision applies here until the pin expires or you run "holdfast unpin".\n`,
      );
    });
}

export const run = runner(command);
