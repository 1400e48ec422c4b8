import { onTestFinished } from "vitest";
import { createEnvironment } from "../../src/create.ts";
import { actAs } from "../../src/policy/actor.ts";
import { temporaryFolder } from "../support/processes.ts";

export const ONCE = { decision: "allow_once" };
export const SESSION = { decision: "allow_session" };
export const DENY = { decision: "deny" };

/** A local environment in an empty folder, whose approver gives `answers` in turn and then denies. */
export async function governed(policy = {}, answers = [], options = {}) {
  const folder = await temporaryFolder();
  const asked = [];
  const events = [];
  const approve = (request, signal) => {
    asked.push(request);
    const answer = answers.shift() ?? DENY;
    return typeof answer === "function" ? answer(request, signal) : answer;
  };
  const env = await createEnvironment(
    { backend: "local", cwd: folder, autoSourceBashrc: false, policy, ...options },
    { approve },
  );
  onTestFinished(() => env.cleanup());
  env.policy.observe((event) => void events.push(event));
  return { env, folder, asked, events };
}

export const asModel = (work, more = {}) => actAs({ kind: "model", ...more }, work);
