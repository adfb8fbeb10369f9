// @ts-check
// The page is light or dark as the system is, until the button says otherwise.

import { onClick } from "./dom.js";

const KEY = "tine theme";
const { style } = document.documentElement;

style.colorScheme = localStorage.getItem(KEY) ?? "";

onClick("theme", () => {
  const [system, other] = matchMedia("(prefers-color-scheme: dark)").matches ? ["dark", "light"] : ["light", "dark"];
  style.colorScheme = (style.colorScheme || system) === system ? other : "";
  localStorage.setItem(KEY, style.colorScheme);
});
