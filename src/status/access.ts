// Who may call what. Two kinds of remote caller arrive over loopback: Envoy relays any path that starts with
// /healthz/ready from its own status port, without normalising it, and captured inbound traffic comes from 127.0.0.6.

const CAPTURED_INBOUND_SOURCE = "127.0.0.6";

/** `::6`, the source of captured IPv6 traffic, is no loopback address and so needs no exception. */
export function isLocalPeer(remoteAddress: string | undefined): boolean {
  const address = remoteAddress?.replace(/^::ffff:/, "") ?? "";
  return address === "::1" || (address.startsWith("127.") && address !== CAPTURED_INBOUND_SOURCE);
}

/** Whether any reading of the path, with its dots and separators decoded or not, has a `.` or `..` segment. */
export function hasDotSegment(rawPath: string): boolean {
  const decoded = rawPath.replace(/%(?:25)*2e/gi, ".").replace(/%(?:25)*(?:2f|5c)|\\/gi, "/");
  return /\/\.\.?(?:[/;]|$)/.test(decoded);
}

/**
 * A web page can point its own name at 127.0.0.1 and so read from a port that an operator has forwarded. Its requests
 * still carry that name. The port may be any, since a forward can have a different one.
 */
export function isLocalHostHeader(host: string | undefined): boolean {
  return host === undefined || /^(localhost\.?|127(\.\d{1,3}){3}|\[::1\])(:\d+)?$/i.test(host);
}
