import "bootstrap/dist/css/bootstrap.css";
import { useEffect, useState } from "react";
import { createRoot } from "react-dom/client";

function Card({ product }) {
  return (
    <div className="col">
      <div className="card h-100">
        {product.image && (
          <img className="card-img-top" src={product.image} width="240" height="160" alt="" />
        )}
        <div className="card-body">
          <h2 className="card-title h5">{product.name}</h2>
          <p className="card-text text-body-secondary">{product.description}</p>
          <span className="badge text-bg-success price">${product.price.toFixed(2)}</span>
        </div>
        <div className="card-footer">
          <button className="btn btn-primary btn-sm">Add to basket</button>
        </div>
      </div>
    </div>
  );
}

function Shop() {
  const [listing, setListing] = useState(null);
  useEffect(() => {
    fetch(`/api${location.pathname}`)
      .then((response) => response.json())
      .then(setListing);
  }, []);
  if (!listing) return <p className="m-4">Loading…</p>;

  const { page, products } = listing;
  return (
    <>
      <title>{`Catalogue, page ${page}`}</title>
      <nav className="navbar bg-dark px-4" data-bs-theme="dark">
        <span className="navbar-brand">Catalogue</span>
      </nav>
      <main className="container py-4">
        <h1>Page {page}</h1>
        <div className="row row-cols-2 row-cols-lg-4 g-4">
          {products.map((product) => (
            <Card key={product.id} product={product} />
          ))}
        </div>
        <a className="btn btn-link" rel="next" href={`/catalogue/${page + 1}`}>
          Next
        </a>
      </main>
      <footer id="proof">{`Rendered ${products.length} of page ${page} at ${location.href}.`}</footer>
    </>
  );
}

createRoot(document.getElementById("root")).render(<Shop />);
