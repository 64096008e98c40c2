import { findEnvoy } from "../../src/demo/find-envoy.ts";

/** Fetches Envoy once, before the workers start. Without one, the run fails here. */
export function setup() {
  process.env.HOLDFAST_ENVOY = findEnvoy();
}
