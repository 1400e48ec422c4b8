import { z } from "zod";

export const CREDENTIALS_FIX =
  "Set VERCEL_TOKEN, VERCEL_TEAM_ID and VERCEL_PROJECT_ID, or the VERCEL_OIDC_TOKEN that `vercel env pull` gives.";

const claimsSchema = z.object({ owner_id: z.string(), project_id: z.string() });

export interface Credentials {
  token: string;
  teamId: string;
  projectId: string;
}

/** The SDK is always given all three. Left to find them itself, it may start a login on the terminal. */
export function findCredentials(): Credentials | undefined {
  const read = (name: string) => process.env[`VERCEL_${name}`]?.trim();
  const [token, teamId, projectId, oidc] = ["TOKEN", "TEAM_ID", "PROJECT_ID", "OIDC_TOKEN"].map(read);
  if (token && teamId && projectId) return { token, teamId, projectId };
  return oidc ? fromOidcToken(oidc) : undefined;
}

function fromOidcToken(token: string): Credentials | undefined {
  try {
    const claims = claimsSchema.parse(JSON.parse(Buffer.from(token.split(".")[1] ?? "", "base64url").toString()));
    return { token, teamId: claims.owner_id, projectId: claims.project_id };
  } catch {
    // What is not a token is no credential, and the parser's message would quote it.
    return undefined;
  }
}
