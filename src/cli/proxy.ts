import type { Command } from "commander";
import { runAgent } from "../agent.ts";
import { systemClock } from "../base/clock.ts";
import { describeError } from "../base/errors.ts";
import { Latch } from "../base/latch.ts";
import type { Logger } from "../base/log.ts";
import { Metrics } from "../base/metrics.ts";
import { HOLDFAST_VERSION, ISTIO_VERSION } from "../base/version.ts";
import { readAgentConfig } from "../config/agent-config.ts";
import { loadContext } from "../config/load.ts";
import { newCommand, runner } from "./support/command.ts";
import { loggingOf } from "./support/log-flags.ts";
import { addProxyOptions, proxyFlagsOf } from "./support/proxy-flags.ts";

/** The handlers stay, so that further signals are ignored. Without one, process 1 would not even get the first. */
function untilTerminated(): Promise<void> {
  const terminated = new Latch();
  process.on("SIGTERM", terminated.release).on("SIGINT", terminated.release);
  // Node's default is to open a debugger on loopback, which the app shares.
  process.on("SIGUSR1", () => undefined);
  return terminated.released;
}

/** Background work that fails is one feature's bug, and must not take traffic down with it. */
function outliveFailedBackgroundWork(log: Logger): void {
  process.on("unhandledRejection", (reason) => {
    log.error(`please report this bug: ${reason instanceof Error ? reason.stack : describeError(reason)}`);
  });
}

async function proxy(invoked: Command): Promise<void> {
  const terminated = untilTerminated();
  const logging = loggingOf(invoked);
  const log = logging("default");
  const context = loadContext(proxyFlagsOf(invoked), process.env);
  const config = readAgentConfig(context);
  for (const warning of context.problems.warnings) log.warn(warning);
  context.problems.throwIfAnyError();

  outliveFailedBackgroundWork(log);
  log.info(`Holdfast ${HOLDFAST_VERSION}, for Istio ${ISTIO_VERSION}, starting as ${config.nodeId}`);
  await runAgent(config, { clock: systemClock, random: Math.random, logging, metrics: new Metrics() }, terminated);
  log.info("the agent has stopped");
}

export function command(): Command {
  const proxyCommand = newCommand("proxy");
  return addProxyOptions(proxyCommand).action(() => proxy(proxyCommand));
}

/** It exits outright: a lookup or a connection that is still pending must not keep the container alive. */
export const run = async (args: readonly string[]): Promise<never> => process.exit(await runner(command)(args));
