import { type Dump, lacks } from "../dump/dump.ts";
import { type Message, messageAt, numberAt, textAt } from "../dump/message.ts";
import type { View } from "./view.ts";

function select(dump: Dump): Message {
  if (!dump.bootstrap) throw lacks(dump, "bootstrap");
  return dump.bootstrap;
}

function describeEnvoy(build: Message | undefined): string {
  if (!build) return "";
  const number = ["major_number", "minor_number", "patch"].map((part) => numberAt(build, "version", part)).join(".");
  const label = textAt(build, "metadata", "build.label");
  const details = ["revision.status", "build.type", "ssl.version"].map((key) => textAt(build, "metadata", key));
  return [label ? `${number}-${label}` : number, ...details.filter(Boolean)].join("/");
}

export const bootstrapView: View = {
  sections: ["bootstrap"],
  details: select,
  table(dump) {
    const node = messageAt(select(dump), "bootstrap", "node");
    const rows = Object.entries({
      "Istio Version:": textAt(node, "metadata", "ISTIO_VERSION"),
      "Istio Proxy Version:": textAt(node, "metadata", "ISTIO_PROXY_SHA").replace(/^[^:]*:/, ""),
      "Envoy Version:": describeEnvoy(messageAt(node, "user_agent_build_version")),
      "Holdfast Version:": textAt(node, "metadata", "HOLDFAST_VERSION"),
    });
    return { header: [], rows: rows.filter(([, value]) => value !== ""), gap: 1 };
  },
};
