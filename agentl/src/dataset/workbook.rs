//! Reads the table in an Excel workbook.

use std::path::Path;

use calamine::{Data, Reader, SheetVisible, Xlsx};
use csv::{Position, StringRecord};

use super::BadLine;
use super::table::Table;

pub(super) fn read(path: &Path) -> Result<Table, BadLine> {
    let unreadable =
        |error: calamine::XlsxError| BadLine::new(1, format!("not a readable .xlsx workbook: {error}"));
    let mut workbook: Xlsx<_> = calamine::open_workbook(path).map_err(unreadable)?;
    let visible = workbook.sheets_metadata().iter().filter(|sheet| sheet.visible == SheetVisible::Visible);
    let mut filled = Vec::new();
    for name in visible.map(|sheet| sheet.name.clone()).collect::<Vec<_>>() {
        let records = records(&mut workbook, &name).map_err(unreadable)??;
        filled.extend(
            (records.iter().filter(|record| record.len() > 1).count() > 1
                || filled.is_empty() && records.len() > 1)
                .then_some((name, records)),
        );
    }
    // A sheet of notes has no table. Two tables would leave the choice, and so some rows, to chance.
    if filled.len() > 1 && filled[0].1.iter().all(|record| record.len() <= 1) {
        filled.remove(0);
    }
    let records = match &filled[..] {
        [] => return Ok(Table::default()),
        [(_, records)] => records,
        _ => {
            let names = crate::text::listed(filled.iter().map(|(name, _)| name));
            return Err(BadLine::new(
                1,
                format!("the sheets {names} all hold tables; hide or delete all but one"),
            ));
        }
    };
    let line = |record: &StringRecord| record.position().map_or(1, |position| position.line() as usize);
    let (mut table, header_at) = Table::with_header(records, line)?;
    let width = records[header_at].len();
    for record in &records[header_at + 1..] {
        table.push(
            line(record),
            &record.iter().chain(std::iter::repeat("")).take(width.max(record.len())).collect(),
        )?;
    }
    Ok(table)
}

/// A sheet's filled rows. Cells are read one by one, since a stray one far away would make a grid enormous.
fn records<R: std::io::Read + std::io::Seek>(
    workbook: &mut Xlsx<R>,
    sheet: &str,
) -> Result<Result<Vec<StringRecord>, BadLine>, calamine::XlsxError> {
    let (mut cells, mut records) = (workbook.worksheet_cells_reader(sheet)?, Vec::<StringRecord>::new());
    while let Some(cell) = cells.next_cell()? {
        let (line, column) = (u64::from(cell.get_position().0) + 1, cell.get_position().1 as usize);
        let text = match Data::from(cell.get_value().clone()) {
            Data::Empty => continue,
            Data::Error(error) => {
                return Ok(Err(BadLine::new(
                    line as usize,
                    format!("column {} holds the error {error}", column + 1),
                )));
            }
            Data::DateTime(time) => time
                .as_datetime()
                .map_or(time.to_string(), |time| time.to_string().trim_end_matches(" 00:00:00").into()),
            // Excel shows 15 digits, so that 0.1 + 0.2 reads as 0.3.
            Data::Float(number) => format!("{number:.14e}").parse().unwrap_or(number).to_string(),
            other => other.to_string(),
        };
        if records.last().and_then(StringRecord::position).is_none_or(|position| position.line() != line) {
            records.push_mut(StringRecord::new()).set_position(Some(Position::new().set_line(line).clone()));
        }
        let record = records.last_mut().expect("just added");
        (record.len()..column).for_each(|_| record.push_field(""));
        record.push_field(&text);
    }
    Ok(Ok(records))
}
