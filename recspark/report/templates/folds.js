
// Without a script, everything is open. With one, a phone starts with the minor parts folded.
if (matchMedia("screen and (max-width: 520px)").matches) {
  for (const part of document.querySelectorAll("details.minor")) part.open = false;
}

// In a notebook's frame, the browser would follow such a link to the notebook's own address.
for (const link of document.querySelectorAll('a[href^="#"]')) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    const target = document.getElementById(link.getAttribute("href").slice(1));
    const first = target.closest("details") ?? target.querySelector("details.card");
    if (first) first.open = true;
    target.tabIndex = -1;
    target.focus({ preventScroll: true });
    target.scrollIntoView();
  });
}

let folded = [];
addEventListener("beforeprint", () => {
  folded = [...document.querySelectorAll("details:not([open])")];
  for (const part of folded) part.open = true;
});
addEventListener("afterprint", () => {
  for (const part of folded) part.open = false;
});
