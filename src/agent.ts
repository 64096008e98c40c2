import type { Services, Tools } from "./agent-services.ts";
import { Latch } from "./base/latch.ts";
import type { Runtime } from "./base/runtime.ts";
import { Scope } from "./base/scope.ts";
import { listenOnSocket } from "./base/unix-socket.ts";
import { writeBootstraps } from "./bootstrap/index.ts";
import type { IstioRelease } from "./bootstrap/release.ts";
import type { AgentConfig } from "./config/agent-config.ts";
import { xdsSocketPath } from "./config/paths.ts";
import { startEnvoy, type Envoy } from "./envoy/index.ts";
import { detectExternalSds } from "./identity/external-sds.ts";

/** Envoy starts before the services do, so they may not be there yet to be told of it. */
function superviseEnvoy(
  config: NonNullable<AgentConfig["envoy"]>,
  bootstrapPath: string,
  services: () => Services | undefined,
  tools: Tools,
): Promise<Envoy> {
  const runtime: Runtime = { ...tools, recordEvent: (kind, message) => services()?.runtime.recordEvent(kind, message) };
  const links = {
    onStarted: () => services()?.xds.envoyStarted(),
    onReady: () => services()?.memory.noteReady(),
    onExited: () => services()?.xds.envoyExited(),
  };
  return startEnvoy(config, { bootstrapPath, ...links }, runtime);
}

/** Runs the sidecar until Envoy has ended, `/quitquitquit` is called or, without Envoy, `terminated` resolves. */
export async function runAgent(
  config: AgentConfig,
  release: IstioRelease | Promise<IstioRelease>,
  tools: Tools,
  terminated: Promise<void>,
): Promise<void> {
  const scope = new Scope(tools.logging("default"));
  let envoy: Envoy | undefined;
  let services: Services | undefined;
  try {
    // Before any write, so that a second agent in a live one's directory touches none of its files. And an Envoy that
    // found no socket would back off, where this one waits for us.
    const xds = scope.adopt(await listenOnSocket(xdsSocketPath(config.configPath)));
    const externalSds = await detectExternalSds(config.identity);
    // The wait for a program to give its version is idle time, and the services need this next.
    if (release instanceof Promise) await import("./wire/codec.ts");
    const { envoyBootstrapPath } = scope.adopt(await writeBootstraps(config.bootstrap, release, externalSds, tools));
    if (config.envoy && envoyBootstrapPath) {
      envoy = await superviseEnvoy(config.envoy, envoyBootstrapPath, () => services, tools);
    }
    const quit = new Latch();
    void terminated.then(() => (envoy ? envoy.terminate() : quit.release()));
    const { startServices } = await import("./agent-services.ts");
    services = await startServices(config, { xds, bootstrapPath: envoyBootstrapPath, ...externalSds }, tools, scope);
    await services.hasTimeToSpare;
    const { startReporting } = await import("./agent-reporting.ts");
    await startReporting(config, services, { envoy, quit: quit.release }, scope);
    await Promise.race([quit.released, ...(envoy ? [envoy.done] : [])]);
  } finally {
    await envoy?.stop();
    await scope.stop();
  }
}
