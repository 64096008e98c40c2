import { createSocket, type Socket } from "node:dgram";
import { Resolver } from "node:dns/promises";
import { once } from "node:events";
import { setTimeout as pause } from "node:timers/promises";
import dnsPacket from "dns-packet";
import { FLAG, HEADER, RCODE } from "../../src/dns/message/format.ts";
import { LOOPBACK } from "./http.ts";

const IN_FLIGHT = 50;

export function encodeQuery(name: string, id: number): Buffer {
  const questions = [{ name, type: "A" as const }];
  return dnsPacket.encode({ id: id & 0xffff, type: "query", flags: dnsPacket.RECURSION_DESIRED, questions });
}

export function hasAnswer(response: Buffer): boolean {
  const rcode = response.readUInt16BE(HEADER.flags) & FLAG.rcode;
  return rcode === RCODE.noError && response.readUInt16BE(HEADER.answers) > 0;
}

/** An error, such as from an agent that has died, shows as answers that never come. */
export async function connectDns(port: number): Promise<Socket> {
  const socket = createSocket({ type: "udp4", recvBufferSize: 2 ** 20 });
  socket.connect(port, LOOPBACK);
  await once(socket, "connect");
  return socket.on("error", () => undefined);
}

export async function resolves(port: number, name: string): Promise<boolean> {
  const resolver = new Resolver({ tries: 1 });
  resolver.setServers([`${LOOPBACK}:${port}`]);
  return (await resolver.resolve4(name).catch(() => [])).length > 0;
}

/** Asks for the names in turn, with 50 queries in flight, and counts the answers. */
export async function floodDns(
  port: number,
  names: readonly string[],
  durationMs: number,
): Promise<{ answers: number; seconds: number }> {
  const queries = names.map(encodeQuery);
  const socket = await connectDns(port);
  let [sent, answers] = [0, 0];
  const sendNext = (): void => socket.send(queries[sent++ % queries.length] ?? "");
  socket.on("message", (response) => {
    if (hasAnswer(response)) answers++;
    sendNext();
  });
  const startMs = performance.now();
  while (sent < IN_FLIGHT) sendNext();
  await pause(durationMs);
  socket.close();
  const unanswered = sent - IN_FLIGHT - answers;
  if (answers === 0 || unanswered > 0) throw new Error(`${answers} queries were answered, and ${unanswered} failed`);
  return { answers, seconds: (performance.now() - startMs) / 1000 };
}
