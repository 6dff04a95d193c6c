addEventListener("keydown", (event) => {
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const key = event.key.toLowerCase();
  const button = [...document.querySelectorAll("button")].find((each) => each.value === key);
  if (button) {
    event.preventDefault();
    button.click();
  }
});
