import type { Variant } from "../wire/discovery.ts";
import type { ExtensionRewriter } from "../wire/extension-rewriter.ts";
import { mapBodies, readResponse } from "./codec/responses.ts";
import type { Response } from "./core/messages.ts";

/** The response with each extension config as Envoy may see it. Rejects if one cannot be decoded. */
export async function rewriteExtensions(
  rewriter: ExtensionRewriter,
  variant: Variant,
  response: Response,
): Promise<Response> {
  if (!response.bytes) return response;
  // By position and not by name, so that no body escapes with its pull secret.
  const bodies: Buffer[] = [];
  mapBodies(variant, response.bytes, (body) => {
    bodies.push(body);
    return body;
  });
  const rewritten = await Promise.all(bodies.map((body) => rewriter.rewrite(body)));
  const files = new Map<string, string>();
  let position = 0;
  const bytes = mapBodies(variant, response.bytes, (original) => {
    const { body = original, file } = rewritten[position++] ?? {};
    const name = [...response.resources].find(([, resource]) => original.equals(resource.body))?.[0];
    if (file && name !== undefined) files.set(name, file);
    return body;
  });
  return { ...readResponse(variant, bytes), files };
}
