// A real API server with the standby's manifests applied. The test plays the kubelet and the controllers.
import { copyFileSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { Child } from "../../../src/demo/child.ts";
import { createAuthority } from "../../support/authority.ts";
import { HOLDFAST, holdfast } from "../../support/command.ts";
import { attempt, succeed } from "../../support/run-program.ts";
import { temporaryDirectory } from "../../support/temporary.ts";
import { until } from "../../support/until.ts";
import { istiodDeployment } from "../../unit/standby/istiod-deployment.ts";
import { startCluster } from "../api-server.ts";

export const POD = "holdfast-standby-0";
const STAND_IN = join(import.meta.dirname, "stand-in-istiod.mjs");
const ACCOUNT_DIRECTORY = "/var/run/secrets/kubernetes.io/serviceaccount";
const STATE_DIRECTORY = "/var/lib/holdfast-standby";

/** Generous, for a machine on which several API servers run at once. */
export const eventually = (check) => until(check, 120_000);

function definition(kind, plural, group) {
  const schema = { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } };
  const versions = [{ name: "v1", served: true, storage: true, schema }];
  return {
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: { name: `${plural}.${group}` },
    spec: { group, names: { kind, plural }, scope: "Namespaced", versions },
  };
}

const object = (apiVersion, kind, namespace, name, rest) => ({
  apiVersion,
  kind,
  metadata: { namespace, name },
  ...rest,
});

export const filter = (name, spec = {}) => object("networking.istio.io/v1", "EnvoyFilter", "default", name, { spec });
export const policy = (name) => object("security.istio.io/v1", "AuthorizationPolicy", "default", name, { spec: {} });
export const service = (name) => object("v1", "Service", "default", name, { spec: { ports: [{ port: 80 }] } });
export const meshConfig = (mesh) => object("v1", "ConfigMap", "istio-system", "istio", { data: { mesh } });

export function istiodService(selector = { app: "istiod", istio: "pilot" }) {
  return object("v1", "Service", "istio-system", "istiod", { spec: { selector, ports: [{ port: 443 }] } });
}

/** `pods` says by name whether each is ready. */
export function endpoints(pods) {
  return {
    apiVersion: "discovery.k8s.io/v1",
    kind: "EndpointSlice",
    metadata: { namespace: "istio-system", name: "istiod", labels: { "kubernetes.io/service-name": "istiod" } },
    addressType: "IPv4",
    endpoints: Object.entries(pods).map(([name, ready], index) => {
      return { addresses: [`192.0.2.${10 + index}`], conditions: { ready }, targetRef: { kind: "Pod", name } };
    }),
  };
}

export function webhook(root) {
  const clientConfig = { service: { namespace: "istio-system", name: "istiod" }, caBundle: btoa(root) };
  const webhooks = [{ name: "inject.example.com", clientConfig, sideEffects: "None", admissionReviewVersions: ["v1"] }];
  return object("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", undefined, "injector", { webhooks });
}

/** Runs the container of the Pod that the manifests describe, as process 1 and with its volumes. */
function startContainer({ network, directory }, { command, args }) {
  const mounts = `
    mount -t tmpfs run /run; mount -t tmpfs lib /var/lib; mkdir -p ${ACCOUNT_DIRECTORY} ${STATE_DIRECTORY}
    mount --bind account ${ACCOUNT_DIRECTORY}; mount --bind state ${STATE_DIRECTORY}; exec "$@"`;
  const unshare = ["unshare", "--mount", "--pid", "--fork", "--kill-child", "sh", "-ec", mounts, "-"];
  const env = {
    PATH: process.env.PATH,
    ...{ GRPC_KEEPALIVE_INTERVAL: "5s", ISTIOD_CUSTOM_HOST: "istiod.example.com" },
    ...{ POD_NAME: POD, POD_NAMESPACE: "istio-system", STAND_IN_CERTIFICATE: join(directory, "istiod.json") },
    ...{ KUBERNETES_SERVICE_HOST: "127.0.0.1", KUBERNETES_SERVICE_PORT: "6443" },
  };
  const program = [HOLDFAST, ...command.slice(1, -1), process.execPath, STAND_IN, ...args];
  return new Child({
    command: [...network.enter, ...unshare, ...program],
    directory,
    env,
    logFile: join(directory, "log"),
  });
}

/** Resolves once the standby is standing by, beside a ready primary. */
export async function startStandby(t, flags = []) {
  const cluster = await startCluster(t);
  const [directory, authority] = [temporaryDirectory(t), createAuthority()];
  const kubectl = (args, input) => cluster.run(["kubectl", "--namespace=istio-system", ...args], input);
  const get = async (...args) => JSON.parse(await kubectl(["get", ...args, "--output=json"]));
  const send = (verb, items) =>
    cluster.run(["kubectl", ...verb, "--filename=-"], JSON.stringify({ apiVersion: "v1", kind: "List", items }));
  const apply = (...items) => send(["apply", "--validate=false"], items);
  await apply(
    object("v1", "Namespace", undefined, "istio-system"),
    definition("EnvoyFilter", "envoyfilters", "networking.istio.io"),
    definition("AuthorizationPolicy", "authorizationpolicies", "security.istio.io"),
    ...[
      istiodDeployment(),
      istiodService(),
      endpoints({ "istiod-a": true }),
      webhook(authority.root),
      meshConfig("one"),
    ],
  );
  await eventually(() => apply(filter("first"), policy("first")));

  const timing = ["--hand-back-after=3s", "--good-after=2s"];
  const input = await kubectl(["get", "deployment", "istiod", "--output=yaml"]);
  const { stdout: manifests } = await holdfast(
    ["standby", "manifests", "--image=example.com/holdfast:1", ...timing, ...flags],
    { input },
  );
  await kubectl(["apply", "--validate=strict", "--warnings-as-errors", "--filename=-"], manifests);
  const { metadata, spec } = (await get("statefulset", "holdfast-standby")).spec.template;
  await apply({ apiVersion: "v1", kind: "Pod", metadata: { ...metadata, namespace: "istio-system", name: POD }, spec });

  for (const name of ["account", "state"]) mkdirSync(join(directory, name));
  const renewToken = async () => {
    const token = await kubectl(["create", "token", "holdfast-standby"]);
    writeFileSync(join(directory, "account/token"), token.trim());
    return token.trim();
  };
  const token = await renewToken();
  copyFileSync(join(cluster.directory, "tls/apiserver.crt"), join(directory, "account/ca.crt"));
  writeFileSync(join(directory, "istiod.json"), JSON.stringify(authority.issue(["istiod.istio-system.svc"])));

  let container;
  const start = () => (container = startContainer({ ...cluster, directory }, spec.containers[0]));
  const supervisorPid = () => container.children()[0].pid;
  const exec = (command) =>
    attempt(["nsenter", `--target=${supervisorPid()}`, "--net", "--mount", ...command], {
      env: { PATH: process.env.PATH, HOME: directory },
    });
  const cli = (...args) => exec([HOLDFAST, "standby", ...args]);
  const call = (url, options = {}) =>
    succeed([
      ...cluster.network.enter,
      process.execPath,
      join(import.meta.dirname, "call.mjs"),
      url,
      JSON.stringify(options),
    ]);
  const standby = {
    ...{
      cluster,
      directory,
      authority,
      manifests,
      token,
      kubectl,
      apply,
      start,
      exec,
      cli,
      call,
      renewToken,
      supervisorPid,
    },
    exited: () => container.exited,
    remove: (...items) => send(["delete"], items),
    status: async () => JSON.parse((await cli("status", "--output=json")).stdout),
    untilStatus: (expected) => eventually(async () => expect(await standby.status()).toMatchObject(expected)),
    hasLabels: async () => (await get("pod", POD)).metadata.labels.istio === "pilot",
    untilLabels: (expected) => eventually(async () => expect(await standby.hasLabels()).toBe(expected)),
    isReady: async () => (await call("http://127.0.0.1:15011/ready")) === "ready",
    /** What its istiod sees. */
    seen: async () => JSON.parse(await call("https://127.0.0.1:15017/")),
    untilSeen: (expected) => eventually(async () => expect(await standby.seen()).toMatchObject(expected)),
    /** The standby's own. The API server posts some too, such as when its repair loop races a new Service. */
    async events() {
      const { items } = await get("events", "--field-selector=source=holdfast-standby");
      return items.map(({ reason, message }) => `${reason}: ${message}`);
    },
    /** kubectl as istiod, through the view. */
    viaView: (...args) => exec(["kubectl", `--kubeconfig=${STATE_DIRECTORY}/kubeconfig`, ...args]),
  };
  start();
  t.onTestFinished(async ({ task }) => {
    await container.kill();
    if (task.result?.state === "fail") console.error(`The standby's log:\n${container.log().slice(-5000)}`);
  });
  await standby.untilStatus({ state: "standing-by", primary: "ready", generations: [{ id: 1 }] });
  return standby;
}
