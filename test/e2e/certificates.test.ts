import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { status } from "@grpc/grpc-js";
import { expect, test } from "vitest";
import { createAuthority } from "../support/authority.ts";
import { startExternalSds } from "../support/external-sds.ts";
import { call, startTraffic } from "../support/http.ts";
import { untilAnswers } from "../support/mesh.ts";
import { identityOf, mutualTlsLoop, servedSerial } from "../support/mutual-tls.ts";
import { startControlPlane } from "../support/scripted-control-plane.ts";
import { createSidecar, startSidecar } from "../support/sidecar.ts";
import { until } from "../support/until.ts";
import { projectVolume } from "../support/volume.ts";

function untilServesAnother(port, serial) {
  return until(async () => expect(await servedSerial(port)).not.toBe(serial));
}

test.concurrent("short-lived certificates carry traffic through a CA outage, until they expire", async (t) => {
  const [controlPlane, loop] = [await startControlPlane(t), await mutualTlsLoop(t)];
  controlPlane.put(loop.resources);
  // A certificate is due for renewal after a second, and has minutes to spare if that fails.
  const env = { SECRET_TTL: "5m", SECRET_GRACE_PERIOD_RATIO: "1" };
  const sidecar = await startSidecar(t, { controlPlane, env });
  const traffic = startTraffic(t, loop.port);
  await untilServesAnother(loop.tlsPort, await servedSerial(loop.tlsPort));

  controlPlane.caRefusal = status.UNAVAILABLE;
  await sidecar.untilStatus({ ready: true, certificate: { state: "overdue" } });
  const held = await servedSerial(loop.tlsPort);
  await untilAnswers(loop.port, identityOf("client"));
  expect(await sidecar.metric('holdfast_certificate_state{state="overdue"}')).toBe(1);
  controlPlane.caRefusal = undefined;
  await untilServesAnother(loop.tlsPort, held);
  expect(Object.keys(await traffic.stop())).toEqual([`200 ${identityOf("client")}`]);

  controlPlane.certificateLifeMs = 4000;
  await until(async () => expect((await sidecar.status()).certificate.expiresInSeconds).toBeLessThan(5));
  await controlPlane.goDown();
  await sidecar.untilStatus({ ready: true, certificate: { state: "expired" } });
  await until(async () => expect((await call(loop.port)).status).toBe(503));
  expect(await sidecar.metric('istio_agent_cert_expiry_seconds{resource_name="default"}')).toBeLessThan(0);
  expect(sidecar.log()).toMatch(/error\tca\tthe workload certificate has expired/);
  controlPlane.certificateLifeMs = undefined;
  await controlPlane.comeBack();
  await untilAnswers(loop.port, identityOf("client"));
  expect(controlPlane.signings.filter(({ caller }) => caller.certificateIdentity)).toEqual([]);
});

test.concurrent("a VM enrols with a token, reboots in an outage, and goes on by its certificate alone", async (t) => {
  const [controlPlane, loop] = [await startControlPlane(t), await mutualTlsLoop(t)];
  const vm = await createSidecar(t, {
    controlPlane,
    name: "legacy",
    args: [],
    env: {
      PROV_CERT: "./etc/certs",
      OUTPUT_CERTS: "./etc/certs",
      ISTIO_META_AUTO_REGISTER_GROUP: "legacy",
      ECC_SIGNATURE_ALGORITHM: undefined,
      HOLDFAST_SAVE_KEYS: "never",
    },
    files: {
      "etc/certs/root-cert.pem": controlPlane.root,
      "var/run/secrets/istio/root-cert.pem": undefined,
      "etc/istio/pod/labels": undefined,
    },
  });
  controlPlane.put(loop.resources);
  vm.start();
  await vm.untilStatus({ ready: true, saved: { overlay: false } });
  const keyOnDisk = () => readFileSync(join(vm.directory, "etc/certs/key.pem"), "utf8");
  const enrolledKey = keyOnDisk();
  expect(enrolledKey).toMatch("BEGIN RSA PRIVATE KEY");

  await controlPlane.goDown();
  await vm.stop();
  rmSync(join(vm.directory, "var/run"), { recursive: true });
  vm.start();
  await vm.untilStatus({ ready: true, config: { source: "saved" }, certificate: { source: "saved" } });
  await untilAnswers(loop.port, identityOf("legacy"));

  await controlPlane.comeBack();
  await vm.untilStatus({ config: { source: "live" }, certificate: { source: "ca" } });
  const byCertificate = { token: undefined, certificateIdentity: identityOf("legacy") };
  expect(controlPlane.signings.at(-1).caller).toMatchObject(byCertificate);
  expect(controlPlane.streams.at(-1).caller).toMatchObject(byCertificate);
  await until(() => expect(keyOnDisk()).not.toBe(enrolledKey));
});

const CREDENTIALS = "var/run/secrets/workload-spiffe-credentials";
const USUAL_NAMES = ["cert-chain.pem", "key.pem", "root-cert.pem"];

/** Each call mounts a certificate under a root of its own, as kubelet would. */
function mountIdentity(directory, [chainName, keyName, rootName], account) {
  const authority = createAuthority();
  const { chain, key } = authority.issue([identityOf(account)]);
  projectVolume(directory, { [chainName]: chain, [keyName]: key, [rootName]: authority.root });
}

test.concurrent.for([
  ["FILE_MOUNTED_CERTS", { FILE_MOUNTED_CERTS: "true" }, "etc/certs", USUAL_NAMES],
  ["the credentials volume", {}, CREDENTIALS, USUAL_NAMES],
  [
    "GKE",
    { CA_PROVIDER: "GkeWorkloadCertificate" },
    CREDENTIALS,
    ["certificates.pem", "private_key.pem", "ca_certificates.pem"],
  ],
])("Envoy follows the files of %s from one root to the next, with no restart", async ([, env, volume, names], t) => {
  const [controlPlane, loop] = [await startControlPlane(t), await mutualTlsLoop(t)];
  controlPlane.put(loop.resources);
  const XDS_ROOT_CA = "var/run/secrets/istio/root-cert.pem";
  const sidecar = await createSidecar(t, { controlPlane, env: { ...env, XDS_ROOT_CA } });
  for (const account of ["first", "second", "third"]) {
    mountIdentity(join(sidecar.directory, volume), names, account);
    if (account === "first") sidecar.start();
    await untilAnswers(loop.port, identityOf(account));
  }
  await sidecar.untilStatus({ ready: true, certificate: { identity: identityOf("third"), source: "file" } });
  expect(controlPlane.signings).toEqual([]);
});

test.concurrent(
  "an external SDS server gives the identity, and the agent only the files that config names",
  async (t) => {
    const controlPlane = await startControlPlane(t);
    const sidecar = await createSidecar(t, { controlPlane });
    const volume = join(sidecar.directory, "etc/partner");
    const [chain, key, root] = USUAL_NAMES.map((name) => join(volume, name));
    const fileSecrets = {
      certificate: `file-cert:${chain}~${key}`,
      roots: `file-root:${root}`,
      cluster: "sds-files-grpc",
    };
    const [meshLoop, fileLoop] = [await mutualTlsLoop(t), await mutualTlsLoop(t, "partner", fileSecrets)];
    controlPlane.put(meshLoop.resources, fileLoop.resources);
    mountIdentity(volume, USUAL_NAMES, "partner");
    await startExternalSds(
      t,
      join(sidecar.directory, "var/run/secrets/workload-spiffe-uds/socket"),
      identityOf("attested"),
    );

    sidecar.start();
    await sidecar.untilStatus({ ready: true, certificate: null, saved: { overlay: false } });
    await untilAnswers(meshLoop.port, identityOf("attested"));
    await untilAnswers(fileLoop.port, identityOf("partner"));

    await controlPlane.goDown();
    await sidecar.restart();
    await sidecar.untilStatus({ ready: true, config: { source: "saved" } });
    await untilAnswers(meshLoop.port, identityOf("attested"));
    mountIdentity(volume, USUAL_NAMES, "successor");
    await untilAnswers(fileLoop.port, identityOf("successor"));
    expect(controlPlane.signings).toEqual([]);
  },
);
