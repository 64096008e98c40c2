import { AgentError } from "../base/errors.ts";
import { isSocketLive } from "../base/unix-socket.ts";
import { OWN_WORKLOAD_SOCKET, type IdentityConfig } from "../config/areas/identity.ts";
import { CREDENTIAL_SOCKET } from "../config/paths.ts";

export interface ExternalSds {
  /** Another server, such as SPIRE's agent, gives Envoy its workload certificate. */
  readonly externalWorkloadSds: boolean;
  /** Another server gives a gateway its TLS secrets. */
  readonly credentialSocket: boolean;
}

/** Asked once, before we listen on any socket ourselves, since the answer shapes Envoy's bootstrap. */
export async function detectExternalSds({ workloadSocket }: IdentityConfig): Promise<ExternalSds> {
  const [externalWorkloadSds, credentialSocket] = await Promise.all([
    isSocketLive(workloadSocket),
    isSocketLive(CREDENTIAL_SOCKET),
  ]);
  if (!externalWorkloadSds && workloadSocket !== OWN_WORKLOAD_SOCKET) {
    throw new AgentError(
      "NO_EXTERNAL_SDS",
      `WORKLOAD_IDENTITY_SOCKET_FILE names ${workloadSocket}, which nobody serves`,
      {
        remedy: "Start the external SDS server first, or unset the variable to get certificates from the mesh's CA.",
      },
    );
  }
  return { externalWorkloadSds, credentialSocket };
}
