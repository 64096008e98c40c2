import type { X509Certificate } from "node:crypto";
import { notAfterMs, spiffeIdOf } from "../../pki/certificate.ts";
import { certificatesOf, formatTime } from "../dump/certificates.ts";
import { type Dump, inState, lacks, type Resource } from "../dump/dump.ts";
import type { View } from "./view.ts";

const HEADER = ["RESOURCE NAME", "TYPE", "STATUS", "VALID CERT", "SERIAL NUMBER", "NOT AFTER", "NOT BEFORE"];

function select(dump: Dump): Resource[] {
  if (!dump.secrets?.length) throw lacks(dump, "secrets");
  return dump.secrets;
}

function certificateCells(certificate: X509Certificate, status: string, nowMs: number): string[] {
  const [startMs, endMs] = [Date.parse(certificate.validFrom), notAfterMs(certificate)];
  return [
    certificate.ca ? "CA" : "Cert Chain",
    status,
    String(startMs <= nowMs && nowMs < endMs),
    certificate.serialNumber.toLowerCase().replace(/^0+/, "").padStart(32, "0"),
    formatTime(endMs),
    formatTime(startMs),
  ];
}

function secretRows(secret: Resource, nowMs: number): string[][] {
  const status = secret.state.toUpperCase();
  return certificatesOf(secret).map(({ certificate, trustDomain }) => {
    if (!certificate) return [secret.name, "", status, "false"];
    const identity = trustDomain ? `spiffe://${trustDomain}` : spiffeIdOf(certificate);
    return [secret.name, ...certificateCells(certificate, status, nowMs), identity ?? ""];
  });
}

export const secretView: View = {
  sections: ["secrets"],
  details(dump) {
    const entries = (state: "active" | "warming"): object[] => inState(select(dump), state).map(({ entry }) => entry);
    return { dynamic_active_secrets: entries("active"), dynamic_warming_secrets: entries("warming") };
  },
  table: (dump, _filter, nowMs) => ({
    header: [...HEADER, "IDENTITY"],
    rows: select(dump).flatMap((secret) => secretRows(secret, nowMs)),
  }),
};
