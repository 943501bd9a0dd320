// A real authorization server, oidc-provider, that issues JWT access tokens for the resource asked for.
import { generateKeyPairSync, randomUUID } from "node:crypto";
import Provider, { type ClientMetadata } from "oidc-provider";
import { listen } from "../support/listener.ts";

const SCOPES = ["mcp", "write", "upstream"];

/** A client for the client credentials grant, registered from the start. */
export const machine = { clientId: "machine", clientSecret: randomUUID() };

export interface AuthorizationServer {
  issuer: string;
  /** The grant type of each token that was issued. */
  grants: string[];
  registrations: () => number;
  stop: () => Promise<void>;
}

const machineClient: ClientMetadata = {
  client_id: machine.clientId,
  client_secret: machine.clientSecret,
  grant_types: ["client_credentials"],
  response_types: [],
  redirect_uris: [],
};

export async function startProvider(tokenSeconds = 600): Promise<AuthorizationServer> {
  const { address, stop } = await listen((request, response): unknown => handle(request, response));
  const issuer = `http://${address}`;
  const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });
  const provider = new Provider(issuer, {
    jwks: { keys: [key] },
    cookies: { keys: [randomUUID()] },
    clients: [machineClient],
    scopes: SCOPES,
    // SDKs register with the scopes of the first challenge. Held to those, they could never step up.
    extraClientMetadata: { properties: ["scope"], validator: (_, __, ___, client) => void delete client.scope },
    pkce: { required: () => true },
    findAccount: (_, accountId) => ({ accountId, claims: () => ({ sub: accountId }) }),
    ttl: { AccessToken: tokenSeconds, ClientCredentials: tokenSeconds, Grant: 600, Interaction: 600, Session: 600 },
    features: {
      registration: { enabled: true },
      clientCredentials: { enabled: true },
      resourceIndicators: {
        enabled: true,
        getResourceServerInfo: (_, audience) => ({ audience, scope: SCOPES.join(" "), accessTokenFormat: "jwt" }),
      },
    },
  });

  const grants: string[] = [];
  let registrations = 0;
  provider.on("grant.success", ({ oidc }) => grants.push(String(oidc.params?.grant_type)));
  provider.on("registration_create.success", () => (registrations += 1));
  const handle = provider.callback();
  return { issuer, grants, registrations: () => registrations, stop };
}
