// Others' DNS clients. Those of a C library know only /etc/resolv.conf, so each runs in a mount namespace of its own.
import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { temporaryDirectory, writeFiles } from "../support/temporary.ts";

export async function run(program, ...args) {
  const { stdout } = await promisify(execFile)(program, args, { timeout: 60_000 });
  return stdout;
}

const LOOKUP_PROGRAM = `
#include <netdb.h>
#include <stdio.h>

int main(int argc, char **argv) {
  struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *found;
  char text[64];
  int error = getaddrinfo(argv[argc - 1], NULL, &hints, &found);
  if (error) return fputs(gai_strerror(error), stderr), 2;
  for (; found; found = found->ai_next) {
    getnameinfo(found->ai_addr, found->ai_addrlen, text, sizeof text, NULL, 0, NI_NUMERICHOST);
    puts(text);
  }
}
`;

/** With nscd's socket hidden and DNS as the only source, a lookup can reach nothing but the server under test. */
const ISOLATE = `
  mount --bind "$0/resolv.conf" /etc/resolv.conf
  mount --bind "$0/nsswitch.conf" /etc/nsswitch.conf
  [ ! -d /run/nscd ] || mount -t tmpfs none /run/nscd
  exec "$@"`;

/** Lookups through port 53 of `host`, with a Pod's search path. Each gives sorted addresses, and none for no such name. */
export async function libcClients(t, host) {
  const directory = temporaryDirectory(t);
  writeFiles(directory, {
    "resolv.conf": `nameserver ${host}\nsearch default.svc.cluster.local svc.cluster.local cluster.local\noptions ndots:5\n`,
    "nsswitch.conf": "hosts: dns\n",
    "lookup.c": LOOKUP_PROGRAM,
  });
  await run("musl-gcc", "-static", "-o", join(directory, "lookup"), join(directory, "lookup.c"));

  const lookUp = async (...command) => {
    const output = await run("unshare", "--mount", "sh", "-ec", ISOLATE, directory, ...command).catch((error) => {
      if (error.code === 2) return "";
      throw error;
    });
    return [...new Set(output.match(/^\S+/gm))].sort();
  };
  return {
    glibc: (name) => lookUp("getent", "ahostsv4", name),
    musl: (name) => lookUp(join(directory, "lookup"), name),
  };
}

/** One try, so that whatever is retried is retried by the proxy. */
export function dig(host, ...args) {
  return run("dig", "-r", `@${host}`, "+tries=1", "+time=20", ...args);
}
