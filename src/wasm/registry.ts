import { lookup } from "node:dns/promises";
import { AgentError, errorCode } from "../base/errors.ts";
import { bodyOf, spokePlainHttp, type Downloader, type Reply, type Request } from "./download.ts";
import { bareHostname, isInternalAddress, isListed, mayAskForToken } from "./hosts.ts";
import type { ImageReference } from "./image-reference.ts";
import type { Login } from "./registry-login.ts";

// The pull half of https://github.com/opencontainers/distribution-spec, with Docker's token authentication.

const LARGEST_TOKEN_REPLY_BYTES = 1024 * 1024;

function parameterOf(challenge: string, name: string): string | undefined {
  const [, quoted, bare] = new RegExp(`[ ,]${name}=(?:"([^"]*)"|([^\\s,]+))`, "i").exec(challenge) ?? [];
  return quoted ?? bare;
}

function tokenIn(reply: Buffer): string {
  try {
    const { token, access_token } = JSON.parse(reply.toString()) as Record<string, unknown>;
    const found = token || access_token;
    if (typeof found === "string") return found;
  } catch {
    // The parser's own message quotes the text.
  }
  throw new AgentError("WASM_REFUSED", "the registry's token service gave no token");
}

/** Reads from one repository, and logs in when the registry asks. */
export class Registry {
  private readonly image: ImageReference;
  private readonly login: Login;
  private readonly downloader: Downloader;
  private readonly insecureHosts: readonly string[];
  private origin: URL;
  private authorization: string | undefined;

  constructor(image: ImageReference, login: Login, downloader: Downloader, insecureHosts: readonly string[]) {
    this.image = image;
    this.login = login;
    this.downloader = downloader;
    this.insecureHosts = insecureHosts;
    this.origin = new URL(`https://${image.registry}`);
  }

  /** `path` is below the repository, such as `manifests/v1`. */
  async get(path: string, options: Pick<Request, "maxBytes" | "accept">): Promise<Buffer> {
    const send = (): Promise<Reply> => {
      const url = new URL(`/v2/${this.image.repository}/${path}`, this.origin);
      return this.downloader.send({ ...options, url, authorization: this.authorization });
    };
    let reply = await send().catch((error: unknown) => this.retryInPlainHttp(send, error));
    if (reply.status === 401) {
      this.authorization = await this.answer(reply.headers["www-authenticate"] ?? "");
      if (this.authorization) reply = await send();
    }
    if (reply.status === 401 || reply.status === 403) throw this.refusal();
    return bodyOf(reply, path);
  }

  private refusal(): AgentError {
    const { registry } = this.image;
    const hasLogin = Object.values(this.login).some(Boolean);
    return new AgentError("WASM_REFUSED", `${registry} ${hasLogin ? "refused our login" : "wants a login"}`, {
      remedy: `Give the plugin an imagePullSecret with a valid entry for ${registry}, and check the image's name.`,
    });
  }

  /** Anyone on the path can answer in plain HTTP, and would get the login and choose the code that Envoy runs. */
  private async maySpeakPlainHttp(): Promise<boolean> {
    const host = bareHostname(this.origin);
    if (isListed(this.origin, this.insecureHosts) || /\.(local|svc)$/.test(host)) return true;
    return isInternalAddress((await lookup(host).catch(() => undefined))?.address ?? "");
  }

  /** A registry without TLS shows itself by answering in plain HTTP or, on the usual ports, by refusing port 443. */
  private async retryInPlainHttp(send: () => Promise<Reply>, error: unknown): Promise<Reply> {
    const { registry } = this.image;
    const spokePlainly = spokePlainHttp(error);
    const refusedTls = errorCode(error) === "ECONNREFUSED" && !/:\d+$/.test(registry);
    if (this.origin.protocol === "http:" || !(spokePlainly || refusedTls)) throw error;
    if (!(await this.maySpeakPlainHttp())) {
      if (refusedTls) throw error;
      throw new AgentError("WASM_UNTRUSTED", `${registry} answers in plain HTTP, and is not on a private address`, {
        remedy: "Serve it over TLS, or name it in WASM_INSECURE_REGISTRIES.",
      });
    }
    this.origin = new URL(`http://${registry}`);
    // If neither port answers, the first failure is the one to report.
    return spokePlainly ? send() : send().catch(() => Promise.reject(error as Error));
  }

  private async answer(challenge: string): Promise<string | undefined> {
    const { basic, registryToken } = this.login;
    if (registryToken) return `Bearer ${registryToken}`;
    if (!/(^|, *)bearer /i.test(challenge)) return basic && `Basic ${basic}`;
    const reply = await this.downloader.send(this.tokenRequest(challenge));
    if (reply.status === 401 || reply.status === 403) throw this.refusal();
    return `Bearer ${tokenIn(bodyOf(reply, "a token"))}`;
  }

  private requireTlsAsForRegistry(realm: URL): void {
    if (realm.protocol === "https:" || this.origin.protocol === "http:") return;
    if (isListed(this.origin, this.insecureHosts)) return;
    const message = `the registry sends us to ${realm.origin} for a token, which would send the login in the clear`;
    throw new AgentError("WASM_UNTRUSTED", message, {
      remedy: "Have the registry name an https:// token service, or name the registry in WASM_INSECURE_REGISTRIES.",
    });
  }

  private tokenRequest(challenge: string): Request {
    const checkRedirect = (realm: URL | null): void => {
      if (realm && mayAskForToken(realm, this.origin)) return;
      throw new AgentError("WASM_UNTRUSTED", `the registry sends us to ${realm?.origin ?? "no URL"} for a token`, {
        remedy: "A token service must be on the registry's own host and port, or not on a local or private address.",
      });
    };
    const realm = parameterOf(challenge, "realm") ?? "";
    checkRedirect(URL.canParse(realm) ? new URL(realm) : null);
    this.requireTlsAsForRegistry(new URL(realm));

    const request = { url: new URL(realm), maxBytes: LARGEST_TOKEN_REPLY_BYTES, checkRedirect };
    const wanted = {
      service: parameterOf(challenge, "service") ?? "",
      scope: `repository:${this.image.repository}:pull`,
    };
    const { basic, identityToken } = this.login;
    if (identityToken) {
      const grant = { grant_type: "refresh_token", refresh_token: identityToken, client_id: "holdfast" };
      return { ...request, form: new URLSearchParams({ ...wanted, ...grant }) };
    }
    for (const [name, value] of Object.entries(wanted)) request.url.searchParams.set(name, value);
    return { ...request, authorization: basic && `Basic ${basic}` };
  }
}
