// Light or dark: the system's choice, until the person makes their own.

import { load, store } from "./storage.js";

export function applyTheme() {
  document.documentElement.dataset.theme = load("localStorage", "theme") ?? "system";
}

export function toggleTheme() {
  const root = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const isOwnChoice = root.dataset.theme !== "system" && root.dataset.theme !== system;
  const choice = isOwnChoice ? null : system === "dark" ? "light" : "dark";
  root.dataset.theme = choice ?? "system";
  store("localStorage", "theme", choice);
}
