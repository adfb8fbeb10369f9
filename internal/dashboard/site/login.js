// @ts-check
// Asks for the token, when the server wants one.

import { token } from "./api.js";
import { byId, find, onClick, onSubmit, show } from "./dom.js";

const WRONG = "That is not this topology's token.";

const input = find("token", HTMLInputElement);
let entered = () => {};

/**
 * Drops the token that was refused, and resolves once another has been entered.
 * @returns {Promise<void>}
 */
export function askForToken() {
  show(byId("login-problem"), token.get() !== null && WRONG);
  token.forget();
  byId("login").hidden = false;
  document.title = "Sign in · Tine";
  input.focus();
  return new Promise((resolve) => (entered = resolve));
}

onSubmit("login", () => {
  const secret = input.value.trim();
  // No token has other characters, and a header could not carry all of them.
  if (!/^[!-~]+$/.test(secret)) return show(byId("login-problem"), WRONG);
  token.set(secret);
  input.value = "";
  byId("login").hidden = true;
  entered();
});

onClick("sign-out", () => {
  token.forget();
  location.reload();
});
