import { hasField, isMessage, type Message, messageAt, messagesAt, textAt } from "./message.ts";

export function filterChainsOf(listener: Message): Message[] {
  const fallback = messageAt(listener, "default_filter_chain");
  return [...messagesAt(listener, "filter_chains"), ...(fallback ? [fallback] : [])];
}

/** Envoy goes by a filter's type, and lets its name be anything. */
function filterConfig(chain: Message, type: string, usualName: string): Message | undefined {
  const isWanted = (filter: Message): boolean =>
    textAt(filter, "typed_config", "@type").endsWith(`.${type}`) || textAt(filter, "name") === usualName;
  return messageAt(messagesAt(chain, "filters").find(isWanted), "typed_config");
}

export function httpManagerOf(chain: Message): Message | undefined {
  return filterConfig(chain, "HttpConnectionManager", "envoy.filters.network.http_connection_manager");
}

export function tcpProxyOf(chain: Message): Message | undefined {
  return filterConfig(chain, "TcpProxy", "envoy.filters.network.tcp_proxy");
}

export function httpManagersOf(listener: Message): Message[] {
  return filterChainsOf(listener).map(httpManagerOf).filter(isMessage);
}

/** The route configurations that a listener subscribes to. */
export function routeNamesOf(listener: Message): string[] {
  const names = httpManagersOf(listener).map((manager) => textAt(manager, "rds", "route_config_name"));
  return [...new Set(names)].filter((name) => name !== "");
}

/** The extension configs that a listener subscribes to, such as Wasm plugins. */
export function extensionNamesOf(listener: Message): string[] {
  const filters = [
    ...filterChainsOf(listener).flatMap((chain) => messagesAt(chain, "filters")),
    ...httpManagersOf(listener).flatMap((manager) => messagesAt(manager, "http_filters")),
  ];
  const discovered = filters.filter((filter) => hasField(filter, "config_discovery"));
  return [...new Set(discovered.map((filter) => textAt(filter, "name")))];
}
