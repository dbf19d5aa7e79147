-- Defines both sources on the first start: ERP_PASSWORD=... fedgate serve --init examples/init.sql
CREATE SERVER erp WRAPPER postgres OPTIONS (HOST '127.0.0.1', PORT '5432', DBNAME 'erp');
CREATE USER MAPPING FOR PUBLIC SERVER erp OPTIONS (REMOTE_AUTHID 'app', REMOTE_PASSWORD_ENV 'ERP_PASSWORD');
CREATE SCHEMA sales;
IMPORT FOREIGN SCHEMA public FROM SERVER erp INTO sales;

CREATE SERVER music WRAPPER sqlite OPTIONS (PATH 'music.db');
CREATE NICKNAME tracks FOR music.main.tracks;
CREATE NICKNAME order_copy FOR music.main.order_copy;
