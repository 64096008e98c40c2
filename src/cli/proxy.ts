import { format } from "node:util";
import type { Command } from "commander";
import { sleep, systemClock } from "../base/clock.ts";
import { Latch } from "../base/latch.ts";
import { Metrics } from "../base/metrics.ts";
import { surviveUncaughtErrors } from "../base/uncaught-errors.ts";
import { HOLDFAST_VERSION, ISTIO_VERSION } from "../base/version.ts";
import { releaseFor } from "../bootstrap/release.ts";
import { readAgentConfig } from "../config/agent-config.ts";
import { loadContext } from "../config/load.ts";
import { newCommand, runner } from "./support/command.ts";
import { openLog, type OpenLog } from "./support/log-flags.ts";
import { addProxyOptions, proxyFlagsOf } from "./support/proxy-flags.ts";

/** How long the last lines may wait for the log. */
const FLUSH_MS = 2000;

/** The handlers stay, so that further signals are ignored. Without one, process 1 would not even get the first. */
function untilTerminated(): Promise<void> {
  const terminated = new Latch();
  process.on("SIGTERM", terminated.release).on("SIGINT", terminated.release);
  // Node's default is to open a debugger on loopback, which the app shares.
  process.on("SIGUSR1", () => undefined);
  return terminated.released;
}

async function serve(invoked: Command, { logging, targets }: OpenLog, terminated: Promise<void>): Promise<void> {
  const log = logging("default");
  const context = loadContext(proxyFlagsOf(invoked), process.env);
  const config = readAgentConfig(context);
  for (const warning of context.problems.warnings) log.warn(warning);
  context.problems.throwIfAnyError();
  // Before anything else, since Envoy's launch waits for the answer.
  const release = releaseFor(config.bootstrap);

  const tools = { clock: systemClock, random: Math.random, logging, metrics: new Metrics() };
  tools.metrics.counterFrom(
    { name: "holdfast_log_dropped_lines_total", help: "Log lines that were lost to a stalled or full log." },
    () => targets.reduce((sum, target) => sum + target.droppedLines, 0),
  );
  surviveUncaughtErrors(tools);
  // Node's warnings and grpc-js's errors would otherwise go straight to stderr, which may block.
  console.error = console.warn = (...parts: unknown[]) => log.warn(format(...parts));
  log.info(`Holdfast ${HOLDFAST_VERSION}, for Istio ${ISTIO_VERSION}, starting as ${config.nodeId}`);
  const { runAgent } = await import("../agent.ts");
  await runAgent(config, release, tools, terminated);
  log.info("the agent has stopped");
}

async function proxy(invoked: Command): Promise<void> {
  const terminated = untilTerminated();
  const log = openLog(invoked, "stdout", false);
  try {
    await serve(invoked, log, terminated);
  } finally {
    await Promise.race([Promise.all(log.targets.map((target) => target.flushed())), sleep(systemClock, FLUSH_MS)]);
  }
}

export function command(): Command {
  const proxyCommand = newCommand("proxy");
  return addProxyOptions(proxyCommand).action(() => proxy(proxyCommand));
}

/** It exits outright: a lookup or a connection that is still pending must not keep the container alive. */
export const run = async (args: readonly string[]): Promise<never> => process.exit(await runner(command)(args));
