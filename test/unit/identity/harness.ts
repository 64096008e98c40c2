import { join } from "node:path";
import { expect } from "vitest";
import { readIdentityConfig } from "../../../src/config/areas/identity.ts";
import { DEFAULT_FLAGS } from "../../../src/config/default-flags.ts";
import { loadContext } from "../../../src/config/load.ts";
import { detectExternalSds, startIdentity } from "../../../src/identity/index.ts";
import { testRuntime } from "../../support/runtime.ts";
import { openSds } from "../../support/sds-client.ts";
import { temporaryDirectory, writeFiles } from "../../support/temporary.ts";
import { until } from "../../support/until.ts";
import { projectVolume } from "../../support/volume.ts";

export const IDENTITY = "spiffe://cluster.local/ns/default/sa/shop";
export const ROOT_VOLUME = "var/run/secrets/istio";
export const TOKEN_VOLUME = "var/run/secrets/tokens";
export const WORKLOAD_SOCKET = "var/run/secrets/workload-spiffe-uds/socket";

/** The three files of a certificate directory. */
export function certificateFiles(authority, { chain, key } = authority.issue([IDENTITY])) {
  return { "cert-chain.pem": chain, "key.pem": key, "root-cert.pem": authority.root };
}

/** A Pod's file system, which is this process's working directory for the length of the test. */
export function createPod(t, controlPlane, { env = {}, proxyConfig = {}, files = {} } = {}) {
  const [directory, original] = [temporaryDirectory(t), process.cwd()];
  process.chdir(directory);
  t.onTestFinished(() => process.chdir(original));
  if (controlPlane.root) projectVolume(ROOT_VOLUME, { "root-cert.pem": controlPlane.root });
  if (controlPlane.token) projectVolume(TOKEN_VOLUME, { "istio-token": `${controlPlane.token}\n` });
  writeFiles(directory, files);

  const variables = {
    POD_NAME: "shop",
    POD_NAMESPACE: "default",
    SERVICE_ACCOUNT: "shop",
    INSTANCE_IP: "127.0.0.1",
    ISTIO_META_CLUSTER_ID: "east",
    ISTIOD_SAN: "istiod.istio-system.svc",
    ECC_SIGNATURE_ALGORITHM: "ECDSA",
    FILE_DEBOUNCE_DURATION: "5ms",
    PROXY_CONFIG: JSON.stringify({ discoveryAddress: controlPlane.address ?? "127.0.0.1:1", ...proxyConfig }),
    ...env,
  };

  function configure(moreVariables = {}) {
    const context = loadContext(DEFAULT_FLAGS, { ...variables, ...moreVariables }, {});
    return { config: readIdentityConfig(context), problems: context.problems };
  }

  async function start({ env: moreVariables = {}, savesKeys = true, ...runtimeOptions } = {}) {
    const { config, problems } = configure(moreVariables);
    problems.throwIfAnyError();
    const writeFailures = [];
    const locations = {
      keyDirectory: savesKeys ? join(directory, "keys") : undefined,
      writeFailed: (what) => writeFailures.push(what),
      writeSucceeded: () => undefined,
    };
    const runtime = testRuntime(runtimeOptions);
    const identity = await startIdentity(
      config,
      { locations, keyMayBegin: Promise.resolve(), ...(await detectExternalSds(config)) },
      runtime,
    );
    t.onTestFinished(() => identity.stop());
    return {
      ...identity,
      runtime,
      writeFailures,
      log: () => runtime.logLines.join(""),
      sds: (...names) => openSds(t, join(directory, WORKLOAD_SOCKET), names),
      untilCertificate: (expected) => until(() => expect(identity.status().certificate).toMatchObject(expected)),
      untilBlocked: (words) => until(() => expect(identity.status().blockers.join()).toMatch(words)),
    };
  }

  return { directory, configure, start };
}
