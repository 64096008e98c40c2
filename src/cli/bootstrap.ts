import { readFile } from "node:fs/promises";
import type { Command } from "commander";
import { systemClock } from "../base/clock.ts";
import { AgentError } from "../base/errors.ts";
import { isSocketLive } from "../base/unix-socket.ts";
import {
  envoyBootstrap,
  formatBootstrap,
  gatherFacts,
  grpcBootstrap,
  type ExternalSockets,
} from "../bootstrap/index.ts";
import { releaseFor } from "../bootstrap/release.ts";
import { readBootstrapConfig, type BootstrapConfig } from "../config/areas/bootstrap.ts";
import { sharedSettings } from "../config/areas/shared.ts";
import { loadContext } from "../config/load.ts";
import { CREDENTIAL_SOCKET, FILE_SECRETS_SOCKET, WORKLOAD_SOCKET_DIRECTORY, xdsSocketPath } from "../config/paths.ts";
import { print } from "../inspect/terminal.ts";
import { newCommand, runner } from "./support/command.ts";
import { loggingOf } from "./support/log-flags.ts";
import { addProxyOptions, proxyFlagsOf } from "./support/proxy-flags.ts";

/** Unlike `proxy`, it may run beside a live agent, whose own SDS socket must not pass for an external server's. */
async function findExternalSockets({ proxyConfig, workloadSocketFile }: BootstrapConfig): Promise<ExternalSockets> {
  const credentialSocket = await isSocketLive(CREDENTIAL_SOCKET);
  if (workloadSocketFile !== sharedSettings.workloadSocketFile.defaultText) {
    return { externalWorkloadSds: true, credentialSocket };
  }
  const agentIsRunning = await isSocketLive(xdsSocketPath(proxyConfig.configPath));
  const telltale = agentIsRunning ? FILE_SECRETS_SOCKET : `${WORKLOAD_SOCKET_DIRECTORY}/${workloadSocketFile}`;
  return { externalWorkloadSds: await isSocketLive(telltale), credentialSocket };
}

async function printBootstrap(invoked: Command): Promise<void> {
  const logging = loggingOf(invoked, "stderr");
  const context = loadContext(proxyFlagsOf(invoked), process.env);
  const config = readBootstrapConfig(context);
  for (const warning of context.problems.warnings) logging("default").warn(warning);
  context.problems.throwIfAnyError();

  const forGrpc = invoked.opts<{ grpc?: boolean }>().grpc ?? false;
  if (!forGrpc && config.disableEnvoy) {
    throw new AgentError("NO_ENVOY", "with DISABLE_ENVOY set, proxy writes no Envoy bootstrap", {
      remedy: "Add --grpc for the bootstrap that it writes for gRPC clients.",
    });
  }
  if (!forGrpc && config.proxyConfig.customConfigFile) {
    return print(await readFile(config.proxyConfig.customConfigFile, "utf8"));
  }
  const [release, sockets] = await Promise.all([releaseFor(config), findExternalSockets(config)]);
  const facts = await gatherFacts(config, release, sockets, { clock: systemClock, logging });
  await print(formatBootstrap(forGrpc ? grpcBootstrap(facts) : envoyBootstrap(facts)));
}

export function command(): Command {
  const bootstrap = newCommand("bootstrap").option("--grpc", "print the bootstrap for proxyless gRPC instead");
  return addProxyOptions(bootstrap).action(() => printBootstrap(bootstrap));
}

export const run = runner(command);
