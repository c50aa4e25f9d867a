// Which ad is shown. It lives in the address, so that a chart can be linked to.

export const linkTo = (adId) => `#${new URLSearchParams({ ad: adId })}`;

export const selected = () => new URLSearchParams(location.hash.slice(1)).get("ad");

export const selectQuietly = (adId) => history.replaceState(null, "", linkTo(adId));
