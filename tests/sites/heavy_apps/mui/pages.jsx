import Edit from "@mui/icons-material/Edit";
import ExpandMore from "@mui/icons-material/ExpandMore";
import {
  Accordion, AccordionDetails, AccordionSummary, Alert, Avatar, Box, Button, Card, CardActions,
  CardContent, CardHeader, Checkbox, Chip, Grid, IconButton, Link, List, ListItem, ListItemText,
  MenuItem, Pagination, PaginationItem, Paper, Rating, Stack, Step, StepLabel, Stepper, Tab, Table,
  TableBody, TableCell, TableContainer, TableHead, TableRow, Tabs, TextField, Tooltip, Typography,
} from "@mui/material";
import { useState } from "react";
import { Link as RouterLink, useLoaderData } from "react-router";
import { money, STATES } from "../data.mjs";
import { Heading } from "./Layout.jsx";

const COLOURS = ["default", "info", "warning", "success"];

function Pages({ base, page, pages }) {
  const link = (item) => (
    <PaginationItem component={RouterLink} to={`${base}/${item.page}`} {...item} />
  );
  return <Pagination sx={{ mt: 2 }} page={page} count={pages} renderItem={link} />;
}

function DataTable({ columns, children }) {
  return (
    <TableContainer component={Paper}>
      <Table size="small">
        <TableHead>
          <TableRow>{columns.map((name) => <TableCell key={name}>{name}</TableCell>)}</TableRow>
        </TableHead>
        <TableBody>{children}</TableBody>
      </Table>
    </TableContainer>
  );
}

function Products({ products }) {
  return (
    <Grid container spacing={2}>
      {products.map((product) => (
        <Grid key={product.id} size={{ xs: 12, md: 6, lg: 3 }}>
          <Card>
            <CardHeader
              avatar={<Avatar>{product.name[0]}</Avatar>}
              title={product.name}
              subheader={money(product.price)}
            />
            <CardContent>
              <Typography variant="body2" gutterBottom>{product.description}</Typography>
              <Rating value={product.rating} size="small" readOnly />
              {product.offer && <Chip label={product.offer} color="secondary" size="small" />}
            </CardContent>
            <CardActions>
              <Button component={RouterLink} to={`/orders/${product.lastOrder}`}>Last order</Button>
              <Button variant="outlined">Restock</Button>
            </CardActions>
          </Card>
        </Grid>
      ))}
    </Grid>
  );
}

export function Orders() {
  const { orders, page, pages } = useLoaderData();
  const [state, setState] = useState("All");
  return (
    <>
      <Heading title={`Orders, page ${page}`} section="Orders" to="/orders/page/1" />
      <Stack direction="row" spacing={2} sx={{ mb: 2 }}>
        <TextField select label="State" value={state} onChange={(e) => setState(e.target.value)}>
          {["All", ...STATES].map((name) => <MenuItem key={name} value={name}>{name}</MenuItem>)}
        </TextField>
        <Button variant="contained">New order</Button>
      </Stack>
      <DataTable columns={["Select", "Order", "Vessel", "Port", "Date", "State", "Total", "Edit"]}>
        {orders.filter((order) => ["All", STATES[order.state]].includes(state)).map((order) => (
          <TableRow key={order.id} hover>
            <TableCell padding="checkbox"><Checkbox /></TableCell>
            <TableCell>
              <Link component={RouterLink} to={`/orders/${order.id}`}>#{order.id}</Link>
            </TableCell>
            <TableCell>{order.vessel}</TableCell>
            <TableCell>{order.port}</TableCell>
            <TableCell>{order.date}</TableCell>
            <TableCell>
              <Chip size="small" label={STATES[order.state]} color={COLOURS[order.state]} />
            </TableCell>
            <TableCell align="right">{money(order.total)}</TableCell>
            <TableCell>
              <Tooltip title="Edit"><IconButton size="small"><Edit /></IconButton></Tooltip>
            </TableCell>
          </TableRow>
        ))}
      </DataTable>
      <Pages base="/orders/page" page={page} pages={pages} />
    </>
  );
}

export function Order() {
  const order = useLoaderData();
  const [tab, setTab] = useState(0);
  return (
    <>
      <Heading title={`Order #${order.id}`} section="Orders" to="/orders/page/1" />
      {order.note && <Alert severity="warning">{order.note}</Alert>}
      <Typography>For {order.vessel} in {order.port}, placed on {order.date}.</Typography>
      <Stepper activeStep={order.state} sx={{ my: 3 }}>
        {STATES.map((name) => <Step key={name}><StepLabel>{name}</StepLabel></Step>)}
      </Stepper>
      <Tabs value={tab} onChange={(_, next) => setTab(next)}>
        <Tab label={`Items (${order.lines.length})`} />
        <Tab label="History" />
      </Tabs>
      <Box role="tabpanel" sx={{ my: 2 }}>
        {tab === 0 ? (
          <DataTable columns={["Product", "Quantity", "Price", "Sum"]}>
            {order.lines.map((line) => (
              <TableRow key={line.id}>
                <TableCell>{line.name}</TableCell>
                <TableCell>{line.quantity}</TableCell>
                <TableCell>{money(line.price)}</TableCell>
                <TableCell>{money(line.price * line.quantity)}</TableCell>
              </TableRow>
            ))}
          </DataTable>
        ) : (
          <List>
            {order.history.map(({ date, text }) => (
              <ListItem key={date}><ListItemText primary={text} secondary={date} /></ListItem>
            ))}
          </List>
        )}
      </Box>
      <Typography variant="h6">Total: {money(order.total)}</Typography>
      <Accordion>
        <AccordionSummary expandIcon={<ExpandMore />}>Delivery</AccordionSummary>
        <AccordionDetails>To berth {order.berth} in {order.port}.</AccordionDetails>
      </Accordion>
      <Typography variant="h6" sx={{ my: 2 }}>Often ordered with these</Typography>
      <Products products={order.related} />
      <Button component={RouterLink} to={`/orders/${order.id + 1}`}>Next order</Button>
    </>
  );
}

export function Catalogue() {
  const { department, products, page, pages } = useLoaderData();
  return (
    <>
      <Heading title={`${department}, page ${page}`} section="Catalogue" to="/catalogue/1" />
      <Products products={products} />
      <Pages base="/catalogue" page={page} pages={pages} />
    </>
  );
}

export function Failure() {
  return <Alert severity="error">This page could not be loaded.</Alert>;
}
