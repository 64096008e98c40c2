import { request } from "node:http";
import type { Socket } from "node:net";
import type { HttpProxy } from "./http-proxy.ts";

/** Turns a connection to the proxy into one to `address`. */
export function openTunnel(socket: Socket, proxy: HttpProxy, address: string): Promise<void> {
  const headers = { host: address, ...(proxy.authorization && { "proxy-authorization": proxy.authorization }) };
  return new Promise((resolve, reject) => {
    request({ method: "CONNECT", path: address, headers, createConnection: () => socket })
      .on("error", reject)
      .once("connect", ({ statusCode }, _socket, alreadyRead: Buffer) => {
        if (alreadyRead.length > 0) socket.unshift(alreadyRead);
        if (statusCode === 200) resolve();
        else reject(new Error(`the proxy ${proxy.address} refused the tunnel with status ${statusCode}`));
      })
      .end();
  });
}
