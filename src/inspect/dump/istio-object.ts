import { type Message, textAt } from "./message.ts";

interface IstioObject {
  /** Such as `VirtualService`. */
  readonly kind: string;
  readonly namespace: string;
  readonly name: string;
}

/** The object that istiod made a cluster, route or filter chain from. It records one as an API path. */
function istioObjectOf(config: Message): IstioObject | undefined {
  const path = textAt(config, "metadata", "filter_metadata", "istio", "config");
  const [, namespace, kind, name] = /^\/apis\/[^/]+\/[^/]+\/namespaces\/([^/]+)\/([^/]+)\/(.+)$/.exec(path) ?? [];
  if (!namespace || !kind || !name) return undefined;
  return { kind: kind.replace(/(?:^|-)(.)/g, (_, letter: string) => letter.toUpperCase()), namespace, name };
}

/** `reviews.default`, as in istioctl's tables. */
export function shortObjectName(config: Message): string {
  const object = istioObjectOf(config);
  return object ? `${object.name}.${object.namespace}` : "";
}

/** `VirtualService reviews.default`. */
export function describeOrigin(config: Message): string | undefined {
  const object = istioObjectOf(config);
  return object && `${object.kind} ${shortObjectName(config)}`;
}
