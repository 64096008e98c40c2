import { DEFAULT_FLAGS } from "../../src/config/default-flags.ts";
import { loadContext } from "../../src/config/load.ts";

/** Runs one area's reader for a Pod whose only address is `INSTANCE_IP`. Problems come back as text. */
export function readArea(read, variables = {}, flags = {}) {
  const pod = { POD_NAME: "shop", POD_NAMESPACE: "default", INSTANCE_IP: "10.0.0.5", ...variables };
  const context = loadContext({ ...DEFAULT_FLAGS, ...flags }, pod, { eth0: [{ address: pod.INSTANCE_IP }] });
  const config = read(context);
  const { errors, warnings } = context.problems;
  return { config, errors: [...errors].join("\n"), warnings: [...warnings].join("\n") };
}
