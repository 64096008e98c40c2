import { resolveCapture } from "../../../src/capture/index.ts";
import { readCaptureConfig } from "../../../src/config/areas/capture.ts";
import { Problems } from "../../../src/config/problems.ts";

/** What the injector asks for, as variables. */
const STOCK = { ISTIO_SERVICE_CIDR: "*", ISTIO_INBOUND_PORTS: "*", ISTIO_LOCAL_EXCLUDE_PORTS: "15020" };

export function captureOf(
  variables = {},
  { flags = {}, addresses = ["10.0.0.7"], resolvConf = "", accounts = {} } = {},
) {
  const problems = new Problems();
  const config = readCaptureConfig(new Map(Object.entries(flags)), { ...STOCK, ...variables }, problems);
  const host = {
    addresses,
    readResolvConf: () => resolvConf,
    idOf: (database, name) => accounts[`${database} ${name}`],
  };
  return { ...resolveCapture(config, host, problems), errors: [...problems.errors], warnings: [...problems.warnings] };
}
