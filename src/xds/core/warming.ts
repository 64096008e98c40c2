import { endpointsNameOf } from "../codec/resource-fields.ts";
import type { Resources } from "./messages.ts";

/** The clusters that need no endpoints or have them. Envoy would wait for ever on any other. */
export function clustersThatCanWarm(clusters: Resources, hasEndpoints: (name: string) => boolean): Resources {
  const kept = [...clusters].filter(([, { body }]) => {
    const endpointsName = endpointsNameOf(body);
    return endpointsName === "" || hasEndpoints(endpointsName);
  });
  return kept.length === clusters.size ? clusters : new Map(kept);
}
