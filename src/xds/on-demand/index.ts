import { readFile } from "node:fs/promises";
import type { Runtime } from "../../base/runtime.ts";
import type { Service } from "../../base/scope.ts";
import type { XdsConfig } from "../../config/areas/xds.ts";
import type { StateLocations } from "../../state/locations.ts";
import { InUseFile } from "./in-use-file.ts";
import { declareOnDemandMetrics } from "./metrics.ts";
import type { OnDemandStage } from "./stage.ts";

export type { OnDemandStage };

/** Where Envoy asks for clusters. */
export const DEMANDS_PATH = "/envoy.service.cluster.v3.ClusterDiscoveryService/DeltaClusters";

export interface OnDemandLinks {
  readonly locations: StateLocations;
  /** What Envoy is started with. Absent if the agent starts none. */
  readonly envoy: { readonly bootstrapPath: string; readonly flags: readonly string[] } | undefined;
}

export interface OnDemand extends Service {
  /** Absent unless `HOLDFAST_CLUSTERS` asks for it. */
  readonly stage: OnDemandStage | undefined;
}

/** A bootstrap that cannot be read has stopped Envoy too. */
async function readBootstrap(envoy: OnDemandLinks["envoy"]): Promise<Buffer> {
  const text = envoy && (await readFile(envoy.bootstrapPath, "latin1").catch(() => ""));
  return Buffer.from([text, ...(envoy?.flags ?? [])].join("\n"), "latin1");
}

export async function startOnDemand(config: XdsConfig, links: OnDemandLinks, runtime: Runtime): Promise<OnDemand> {
  let stage: OnDemandStage | undefined = undefined;
  const onLoaded = declareOnDemandMetrics(runtime.metrics, () => stage?.ownStatus());
  if (config.clusters === "all") return { stage, stop: () => Promise.resolve() };

  const file = new InUseFile(links.locations, runtime.clock, () => stage?.inUse() ?? []);
  const [inUse, bootstrap] = await Promise.all([file.read(), readBootstrap(links.envoy)]);
  // A sidecar without the mode spends no time or memory on its code.
  const { OnDemandStage } = await import("./stage.ts");
  const { clock, logging } = runtime;
  const onInUseChanged = (): void => file.changed();
  stage = new OnDemandStage({ clock, log: logging("xdsproxy"), bootstrap, inUse, onInUseChanged, onLoaded });
  if (!links.envoy) stage.standAside("the agent starts no Envoy of its own");
  return { stage, stop: () => file.stop() };
}
