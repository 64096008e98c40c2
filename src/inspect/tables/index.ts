import { bootstrapView } from "./bootstrap.ts";
import { clusterView } from "./clusters.ts";
import { endpointView } from "./endpoints.ts";
import { listenerView } from "./listeners.ts";
import { routeView } from "./routes.ts";
import { secretView } from "./secrets.ts";

export const VIEWS = {
  clusters: clusterView,
  listeners: listenerView,
  routes: routeView,
  endpoints: endpointView,
  secrets: secretView,
  bootstrap: bootstrapView,
} as const;

export type ViewName = keyof typeof VIEWS;
