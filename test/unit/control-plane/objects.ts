// Istio and Kubernetes objects. This imports nothing, so that end-to-end tests need not load the control plane.
export const REVIEWS = "reviews.default.svc.cluster.local";

/** `name` may be `namespace/name`. */
function metadata(name, more = {}) {
  const [own, namespace = "default"] = name.split("/").reverse();
  return { name: own, namespace, ...more };
}

export function istio(kind, name, spec, more = {}) {
  const group = kind === "PeerAuthentication" ? "security" : "networking";
  return { apiVersion: `${group}.istio.io/v1`, kind, metadata: metadata(name, more), spec };
}

export function service(name, spec) {
  return { apiVersion: "v1", kind: "Service", metadata: metadata(name), spec };
}

export function pod(name, podIP, labels, status = {}) {
  return {
    apiVersion: "v1",
    kind: "Pod",
    metadata: metadata(name, { labels: { "security.istio.io/tlsMode": "istio", ...labels } }),
    spec: { serviceAccountName: labels.app },
    status: { podIP, ...status },
  };
}

/** A Service with one Pod of each of two versions. */
export const reviews = [
  service("reviews", { clusterIP: "10.96.0.10", selector: { app: "reviews" }, ports: [{ name: "http", port: 9080 }] }),
  pod("reviews-v1", "10.0.0.1", { app: "reviews", version: "v1" }),
  pod("reviews-v2", "10.0.0.2", { app: "reviews", version: "v2" }),
];

export const subsets = (...versions) => versions.map((version) => ({ name: version, labels: { version } }));
