import { randomInt } from "node:crypto";
import { createSocket } from "node:dgram";
import { connect } from "node:net";
import type { HostPort } from "../../base/address.ts";
import type { Cancel } from "../../base/clock.ts";
import { describeError, errorCode } from "../../base/errors.ts";
import { literalLookup, udpTypeOf } from "../ip.ts";
import type { Transport } from "../message/format.ts";
import { frame, messageReader } from "../message/framing.ts";
import type { Query } from "../message/query.ts";
import { parseReply, type Reply, upstreamQuery } from "./reply.ts";

/** A reply that matches the query, or the reason why none will come. */
export type Outcome = Reply | string;

/** Asks one server once. `onOutcome` is called at most once, never before this returns, and never after a cancel. */
export type Send = (
  server: HostPort,
  transport: Transport,
  query: Query,
  onOutcome: (outcome: Outcome) => void,
) => Cancel;

type Open = (
  server: HostPort,
  packet: Buffer,
  onPacket: (packet: Buffer) => void,
  onEnd: (error: Error) => void,
) => Cancel;

/**
 * A socket for each query gives each a random source port. Connecting it has the kernel drop packets from anyone
 * else, and report a closed port at once: https://www.rfc-editor.org/rfc/rfc5452#section-9
 */
const openUdp: Open = ({ host, port }, packet, onPacket, onEnd) => {
  const socket = createSocket({ type: udpTypeOf(host), lookup: literalLookup });
  // Node reports a failure to bind or connect synchronously, because our lookup is.
  socket.on("error", (error) => queueMicrotask(() => onEnd(error)));
  socket.on("message", onPacket);
  let closed = false;
  socket.on("connect", () => closed || socket.send(packet, (error) => error && onEnd(error)));
  socket.connect(port, host);
  return () => {
    closed = true;
    socket.close();
  };
};

const openTcp: Open = ({ host, port }, packet, onPacket, onEnd) => {
  const socket = connect({ host, port, noDelay: true });
  const nextMessage = messageReader(socket);
  socket.on("readable", () => {
    for (let message = nextMessage(); message; message = nextMessage()) onPacket(message);
  });
  socket.on("error", onEnd);
  socket.on("close", () => onEnd(new Error("the connection closed without a reply")));
  socket.write(frame(packet));
  return () => socket.destroy();
};

export const sendOverNetwork: Send = (server, transport, query, onOutcome) => {
  const id = randomInt(0x10000);
  let ended = false;
  const end = (outcome?: Outcome): void => {
    if (ended) return;
    ended = true;
    close();
    if (outcome !== undefined) onOutcome(outcome);
  };
  const onPacket = (packet: Buffer): void => {
    // A packet that does not match is ignored, so that it cannot displace the true reply.
    const reply = parseReply(packet, query, id);
    if (reply) end(reply);
  };
  const open = transport === "udp" ? openUdp : openTcp;
  const close = open(server, upstreamQuery(query, id), onPacket, (error) =>
    end(errorCode(error) ?? describeError(error)),
  );
  return () => end();
};
