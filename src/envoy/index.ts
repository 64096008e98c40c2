import type { Runtime } from "../base/runtime.ts";
import type { EnvoyConfig } from "../config/areas/envoy.ts";
import { requireFreeAdminPort } from "./launch.ts";
import { Supervisor, type EnvoyLinks } from "./supervisor.ts";

export type Envoy = Supervisor;

/** Resolves once Envoy has been spawned. If it cannot run, `done` rejects with the reason. */
export async function startEnvoy(config: EnvoyConfig, links: EnvoyLinks, runtime: Runtime): Promise<Envoy> {
  await requireFreeAdminPort(config.admin, runtime.clock);
  return new Supervisor(config, links, runtime);
}
