import { VercelStandIn } from "../../test/cloud/vercel/stand-in.ts";
import { cloudScenario } from "../cloud.ts";

export default cloudScenario("vercel_sandbox", () => new VercelStandIn());
