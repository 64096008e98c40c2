import type { Command } from "commander";
import { AgentError, describeError } from "../base/errors.ts";
import { createLogging } from "../base/log.ts";
import { Scope } from "../base/scope.ts";
import { offerDrills } from "../demo/drills.ts";
import { findEnvoy } from "../demo/find-envoy.ts";
import { startMesh } from "../demo/mesh.ts";
import { takeTour } from "../demo/tour.ts";
import { newCommand, runner } from "./support/command.ts";

const EXIT_INTERRUPTED = 130;

/** Aborts on whatever would otherwise end the process before it has cleaned up. */
function interruption(): AbortSignal {
  const controller = new AbortController();
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => controller.abort());
  process.stdout.on("error", () => controller.abort());
  return controller.signal;
}

async function demo({ interactive, printEnvoy }: { interactive?: boolean; printEnvoy?: boolean }): Promise<void> {
  const envoy = findEnvoy();
  if (printEnvoy) return void process.stdout.write(`${envoy}\n`);
  const signal = interruption();
  const self = process.argv[1] ?? "";
  const say = (line: string): void => void process.stdout.write(`${line}\n`);
  const scope = new Scope(createLogging({ levels: new Map(), json: false, write: say })("default"));
  // The one variable that changes what the tour shows: it picks the variant of xDS.
  const env = { ISTIO_DELTA_XDS: process.env.ISTIO_DELTA_XDS ?? "true" };
  try {
    const mesh = await startMesh({ holdfast: [process.execPath, self], envoy, env }, scope, signal);
    await takeTour(mesh, say, signal);
    if (interactive ?? (process.stdin.isTTY && process.stdout.isTTY)) await offerDrills(mesh, self, say, signal);
  } catch (cause) {
    if (signal.aborted) process.exitCode = EXIT_INTERRUPTED;
    else throw new AgentError("DEMO_FAILED", `the tour failed: ${describeError(cause)}`, { cause });
  } finally {
    await scope.stop();
  }
}

export function command(): Command {
  return newCommand("demo")
    .option("--interactive", "after the tour, stay up and read drills from standard input (the default on a terminal)")
    .option("--no-interactive", "exit after the tour")
    .option("--print-envoy", "only print the path of the Envoy that the tour would run, fetching it if need be")
    .action(demo);
}

export const run = runner(command);
